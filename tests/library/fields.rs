//! Swaps of records whose fields have mixed widths.

use lanecast::{Backend, Converter, ErrorKind};

use crate::support::sampling_step;

pub(crate) fn reversed(bytes: &[u8], widths: &[usize]) -> Vec<u8> {
    let (mut result, mut at) = (bytes.to_vec(), 0);
    while at < result.len() {
        for width in widths {
            result[at..at + width].reverse();
            at += width;
        }
    }
    result
}

/// From one field to records that take several strips, each with whole records of random bytes.
pub(crate) fn tables(
    count: usize,
    most_bytes: usize,
) -> impl Iterator<Item = (Vec<usize>, Vec<u8>)> {
    let mut random = fastrand::Rng::with_seed(36);
    (0..count / sampling_step().min(8)).map(move |_| {
        let (widest, fields) = ([2, 8, 8, 9, 16, 17][random.usize(..6)], 1 << random.u32(..12));
        let widths =
            Vec::from_iter((0..random.usize(1..=fields)).map(|_| random.usize(1..=widest)));
        let record: usize = widths.iter().sum();
        let most = (most_bytes >> random.u32(..7)) / record;
        let bytes = (0..record * random.usize(..=most)).map(|_| random.u8(..)).collect();
        (widths, bytes)
    })
}

pub(crate) fn check(
    converter: Converter,
    widths: &[usize],
    [src, dst]: [&mut [u8]; 2],
    want: &[u8],
) {
    dst.fill(0xEE);
    converter.swap_fields(src, dst, widths).unwrap();
    assert!(dst == want, "{} bytes of {widths:?}, {converter:?}", src.len());
    converter.swap_fields_in_place(dst, widths).unwrap();
    assert!(dst == src, "in place, {} bytes of {widths:?}, {converter:?}", src.len());
}

#[test]
fn every_backend_reverses_each_field() {
    for (turn, (widths, mut src)) in tables(1500, 50_000).enumerate() {
        let (want, mut padded) = (reversed(&src, &widths), vec![0; turn % 64 + src.len()]);
        for backend in Backend::available() {
            check(
                Converter::new().with_backend(backend),
                &widths,
                [&mut src, &mut padded[turn % 64..]],
                &want,
            );
        }
    }
}

#[test]
fn records_around_the_size_of_a_strip() {
    for record in (4030..4170).step_by(sampling_step()) {
        let widths = [vec![8; record / 8], vec![1; record % 8]].concat();
        let mut src = Vec::from_iter((0..3 * record).map(|at| (at % 251) as u8));
        let want = reversed(&src, &widths);
        check(Converter::new(), &widths, [&mut src, &mut want.clone()], &want);
    }
}

#[test]
fn a_refusal_writes_nothing() {
    let partial = |width| ErrorKind::PartialElement { bytes: 6, width };
    for (widths, kind) in [
        (&[][..], ErrorKind::ZeroWidth),
        (&[2, 0, 4], ErrorKind::ZeroWidth),
        (&[2, 2], partial(4)),
        (&[usize::MAX, 7], partial(usize::MAX)),
    ] {
        let mut bytes = *b"abcdef";
        assert_eq!(lanecast::swap_fields(&[0; 6], &mut bytes, widths).unwrap_err().kind(), kind);
        assert_eq!(lanecast::swap_fields_in_place(&mut bytes, widths).unwrap_err().kind(), kind);
        assert_eq!(&bytes, b"abcdef");
    }
    let error = lanecast::swap_fields(&[0; 6], &mut [0u8; 3], &[2, 1]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LengthMismatch { src: 6, dst: 3 });
    assert_eq!(lanecast::swap_fields_in_place(&mut [], &[usize::MAX, 3]), Ok(()));
}
