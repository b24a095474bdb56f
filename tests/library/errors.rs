//! Each refusal has its numbers, and leaves the destination as it was.

use std::mem::MaybeUninit;

use lanecast::{Backend, Converter, Dtype, Endian, Error, ErrorKind, F16, Format};

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T, Error>, kind: ErrorKind, message: &str) {
    let error = result.err().expect("the call was accepted");
    assert_eq!((error.kind(), error.to_string().as_str()), (kind, message));
}

#[test]
fn unequal_lengths() {
    for converter in Backend::available().map(|backend| Converter::new().with_backend(backend)) {
        for (src, dst) in [(3, 2), (2, 3), (0, 1), (1, 0)] {
            let kind = ErrorKind::LengthMismatch { src, dst };
            let message = &format!("the source has {src} elements but the destination has {dst}");
            let (singles, mut halves) = (vec![2f32; src], vec![F16::ONE; dst]);
            assert_refused(converter.convert(&singles, &mut halves), kind, message);
            assert_refused(converter.convert_with_report(&singles, &mut halves), kind, message);
            assert_refused(converter.swap_bytes(&vec![F16::MAX; src], &mut halves), kind, message);
            let room = &mut vec![MaybeUninit::<F16>::uninit(); dst];
            assert_refused(converter.convert_uninit(&singles, room), kind, message);
            assert_eq!(halves, vec![F16::ONE; dst]);
        }
    }
}

#[test]
fn wrong_byte_counts() {
    let (single, half) =
        (Format::new(Dtype::F32, Endian::Big), Format::new(Dtype::F16, Endian::Big));
    for actual in [0, 7, 9, 16] {
        let kind = ErrorKind::ByteCountMismatch { expected: 8, actual };
        let message = &format!("the values take 8 bytes but the byte slice has {actual}");
        let (mut bytes, mut halves, mut integers) = (vec![7; actual], [F16::ONE; 2], [1u32; 2]);
        assert_refused(
            lanecast::decode::<f32, F16>(&bytes, Endian::Big, &mut halves),
            kind,
            message,
        );
        assert_refused(
            lanecast::decode::<u32, u32>(&bytes, Endian::Big, &mut integers),
            kind,
            message,
        );
        assert_refused(
            lanecast::encode::<F16, f32>(&halves, Endian::Big, &mut bytes),
            kind,
            message,
        );
        assert_refused(
            Converter::new().transcode(&[0; 4], half, &mut bytes, single),
            kind,
            message,
        );
        assert_refused(
            Converter::new().convert_bytes(&[0; 4], half, &mut bytes, single),
            kind,
            message,
        );
        let room = &mut vec![MaybeUninit::uninit(); actual];
        assert_refused(
            Converter::new().convert_bytes_uninit(&[0; 4], half, room, single),
            kind,
            message,
        );
        assert_eq!((bytes, halves, integers), (vec![7; actual], [F16::ONE; 2], [1; 2]));
    }
    let kind = ErrorKind::PartialElement { bytes: 7, width: 4 };
    let message = "7 bytes are not a whole number of 4-byte elements";
    assert_refused(Converter::new().transcode(&[0; 7], single, &mut [0; 2], half), kind, message);
    assert_refused(
        Converter::new().convert_bytes(&[0; 7], single, &mut [0; 2], half),
        kind,
        message,
    );
}

#[test]
fn a_copying_swap_that_does_not_fit_writes_nothing() {
    let mut dst = [7u8; 4];
    let kinds = [(4, 0), (4, 3), (6, 2)].map(|(len, width)| {
        lanecast::swap_raw(&[1; 6][..len], &mut dst, width).unwrap_err().kind()
    });
    let partial = ErrorKind::PartialElement { bytes: 4, width: 3 };
    assert_eq!(
        kinds,
        [ErrorKind::ZeroWidth, partial, ErrorKind::LengthMismatch { src: 6, dst: 4 }]
    );
    assert_eq!(dst, [7; 4]);
}

#[test]
fn bad_swap_widths() {
    let mut bytes = [1, 2, 3, 4, 5];
    let message = "the element width is 0; it must be 1 or more";
    assert_refused(lanecast::swap_raw_in_place(&mut bytes, 0), ErrorKind::ZeroWidth, message);
    assert_refused(lanecast::swap_raw_in_place(&mut [], 0), ErrorKind::ZeroWidth, message);
    for width in [2, 3, 16, usize::MAX] {
        let message = &format!("5 bytes are not a whole number of {width}-byte elements");
        let kind = ErrorKind::PartialElement { bytes: 5, width };
        assert_refused(lanecast::swap_raw_in_place(&mut bytes, width), kind, message);
        assert_eq!(lanecast::swap_raw_in_place(&mut [], width), Ok(()));
    }
    assert_eq!(bytes, [1, 2, 3, 4, 5]);
}
