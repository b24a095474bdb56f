//! Transposed conversions, against the plain conversion and a loop over the indices.

use lanecast::{Backend, Converter, Dtype, Endian, ErrorKind, F16, Format};

use crate::errors::assert_refused;
use crate::support::calls::{FOREIGN, Pair};
use crate::support::{Options, inputs, sampling_step};

const GAP: u8 = 0xA5;

/// A matrix in a source, and the destination that must come of it.
pub(crate) struct Case {
    pair: Pair,
    options: Options,
    formats: [Format; 2],
    shape: [usize; 2],
    strides: [usize; 2],
    pub(crate) src: Vec<u8>,
    pub(crate) want: Vec<u8>,
}

impl Case {
    /// `gaps` are the values between two rows, on either side.
    pub(crate) fn new(
        pair: Pair,
        options: Options,
        orders: [Endian; 2],
        shape @ [rows, columns]: [usize; 2],
        gaps: [usize; 2],
    ) -> Self {
        let formats @ [from, to] =
            [Format::new(pair.from, orders[0]), Format::new(pair.to, orders[1])];
        let (strides, size) = ([columns + gaps[0], rows + gaps[1]], pair.to.size());
        let count = if rows * columns == 0 { 0 } else { rows * strides[0] - gaps[0] };
        let mut src = Vec::new();
        for bits in inputs::mixed(pair, count.min(5003)).into_iter().cycle().take(count) {
            match orders[0] {
                Endian::Big => src.extend(&bits.to_be_bytes()[8 - pair.from.size()..]),
                Endian::Little => src.extend(&bits.to_le_bytes()[..pair.from.size()]),
            }
        }
        let mut plain = vec![0; count * size];
        options.on(Backend::best()).convert_bytes(&src, from, &mut plain, to).unwrap();
        let mut want =
            vec![GAP; if count == 0 { 0 } else { (columns * strides[1] - gaps[1]) * size }];
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)))
        {
            want[(column * strides[1] + row) * size..][..size]
                .copy_from_slice(&plain[(row * strides[0] + column) * size..][..size]);
        }
        Self { pair, options, formats, shape, strides, src, want }
    }

    pub(crate) fn plain(pair: Pair, shape: [usize; 2]) -> Self {
        Self::new(pair, Options::default(), [Endian::NATIVE; 2], shape, [0; 2])
    }

    /// Makes the typed call too, where it applies. It allocates nothing unless it fails.
    pub(crate) fn check_in(&self, converter: Converter, src: &mut [u8], dst: &mut [u8]) {
        let &Self { pair, formats: [from, to], shape, strides, .. } = self;
        src.copy_from_slice(&self.src);
        dst.fill(GAP);
        converter.convert_bytes_transposed(src, from, dst, to, shape, strides).unwrap();
        assert!(*dst == self.want, "{from:?} to {to:?}, {shape:?}, {strides:?}, {converter:?}");
        let is_aligned = src.as_ptr().addr().is_multiple_of(pair.from.size())
            && dst.as_ptr().addr().is_multiple_of(pair.to.size());
        if is_aligned
            && strides == [shape[1], shape[0]]
            && [from.endian(), to.endian()] == [Endian::NATIVE; 2]
        {
            dst.fill(GAP);
            (pair.transpose)(converter, src, shape, dst);
            assert!(*dst == self.want, "typed {pair:?}, {shape:?}, {converter:?}");
        }
    }

    fn check_on(&self, converter: Converter) {
        let lengths = [self.src.len(), self.want.len()];
        let [mut src, mut dst] = lengths.map(|len| vec![0u64; len.div_ceil(8)]);
        let (src, dst) = (bytemuck::cast_slice_mut(&mut src), bytemuck::cast_slice_mut(&mut dst));
        self.check_in(converter, &mut src[..lengths[0]], &mut dst[..lengths[1]]);
    }

    pub(crate) fn check(&self) {
        Backend::available().for_each(|backend| self.check_on(self.options.on(backend)));
    }
}

/// A copy and a conversion for each size of a result.
pub(crate) fn each_width() -> impl Iterator<Item = Pair> {
    use Dtype::{Bf16, F8E4M3, F32, F64};
    let wanted = [
        (F8E4M3, F8E4M3),
        (F64, F8E4M3),
        (Bf16, Bf16),
        (F32, Bf16),
        (F32, F32),
        (F8E4M3, F32),
        (F64, F64),
        (F32, F64),
    ];
    Pair::every().filter(move |pair| wanted.contains(&(pair.from, pair.to)))
}

#[test]
fn every_pair_and_option() {
    for (pair, options) in Pair::every()
        .flat_map(|pair| Options::covering().map(move |options| (pair, options)))
        .step_by(sampling_step())
    {
        Case::new(pair, options, [Endian::NATIVE; 2], [37, 70], [0; 2]).check();
    }
}

#[test]
fn shapes_around_a_square_and_around_a_patch() {
    let small = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33];
    let squares = small.into_iter().flat_map(|rows| small.map(|columns| [rows, columns]));
    let patches = [
        [128, 128],
        [256, 129],
        [257, 255],
        [65, 400],
        [530, 131],
        [3, 3000],
        [40_000, 1],
        [9000, 3],
        [1, 700],
    ];
    for (shape, pair) in (squares.chain(patches))
        .flat_map(|shape| each_width().map(move |pair| (shape, pair)))
        .step_by(sampling_step())
    {
        Case::plain(pair, shape).check();
    }
}

#[test]
fn strides_and_byte_orders() {
    let mut random = fastrand::Rng::with_seed(22);
    for pair in each_width().chain(Pair::all()).flat_map(|pair| [pair; 4]).step_by(sampling_step())
    {
        let orders = [(); 2].map(|()| [Endian::NATIVE, FOREIGN][random.usize(..2)]);
        let shape = [(); 2].map(|()| random.usize(1..300) >> random.u32(..3));
        let gaps = [(); 2].map(|()| random.usize(..20).saturating_sub(5));
        Case::new(pair, Options::default(), orders, shape, gaps).check();
    }
}

#[test]
fn a_source_may_repeat_its_rows() {
    let (bytes, mut dst) = (Format::new(Dtype::F8E4M3, Endian::NATIVE), [0u8; 40 * 50]);
    let row = Vec::from_iter(0..50);
    Converter::new()
        .convert_bytes_transposed(&row, bytes, &mut dst, bytes, [40, 50], [0, 40])
        .unwrap();
    assert!(dst.chunks(40).zip(row).all(|(copies, value)| copies == [value; 40]));
}

#[test]
#[cfg(feature = "rayon")]
fn threads_change_nothing() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for (shape, gaps) in [([701, 1003], [0; 2]), ([701, 1003], [3, 5]), ([200_000, 3], [0; 2])] {
        let case =
            Case::new(Pair::of::<f64, f32>(), Options::default(), [Endian::NATIVE; 2], shape, gaps);
        pool.install(|| case.check_on(Converter::new().with_parallel(true)));
    }
}

#[test]
fn a_wrong_size_writes_nothing() {
    let (mut dst, shape) = ([F16::MAX; 6], [usize::MAX, 2]);
    let mut refusal = |src: &[f32], shape, len| {
        lanecast::convert_transposed(src, shape, &mut dst[..len]).unwrap_err().kind()
    };
    assert_eq!(refusal(&[0.0; 6], shape, 6), ErrorKind::ShapeOverflow { shape });
    assert_eq!(
        refusal(&[0.0; 6], [2, 2], 6),
        ErrorKind::ValueCountMismatch { expected: 4, actual: 6 }
    );
    assert_eq!(refusal(&[0.0; 6], [2, 3], 5), ErrorKind::LengthMismatch { src: 6, dst: 5 });
    assert_eq!(dst, [F16::MAX; 6]);

    let (half, mut dst) = (Format::new(Dtype::F16, Endian::NATIVE), [GAP; 12]);
    let mut call = |shape, strides| {
        Converter::new().convert_bytes_transposed(&[0; 12], half, &mut dst, half, shape, strides)
    };
    assert_refused(
        call([2, 3], [3, 1]),
        ErrorKind::OverlappingRows { stride: 1, row: 2 },
        "the destination's rows have 2 values but start only 1 apart",
    );
    for (shape, strides, expected) in [
        ([2, 3], [4, 2], 14),
        ([2, 3], [3, 3], 16),
        ([2, 3], [usize::MAX, 2], usize::MAX),
        ([usize::MAX, 1], [0, 0], usize::MAX),
    ] {
        let kind = call(shape, strides).unwrap_err().kind();
        assert_eq!(kind, ErrorKind::ByteCountMismatch { expected, actual: 12 });
    }
    call([0, usize::MAX], [usize::MAX, 0]).unwrap();
    assert_eq!(dst, [GAP; 12]);
}

/// No second row makes use of it.
#[test]
fn a_single_row_may_have_any_stride() {
    let (half, src) = (Format::new(Dtype::F16, Endian::NATIVE), Vec::from_iter(0..200));
    let cases = [([1, 100], [usize::MAX, 1]), ([100, 1], [1, usize::MAX]), ([100, 1], [1, 0])];
    for (backend, (shape, strides)) in
        Backend::available().flat_map(|backend| cases.map(|case| (backend, case)))
    {
        let (converter, mut dst) = (Converter::new().with_backend(backend), vec![0; 300]);
        converter.convert_bytes_transposed(&src, half, &mut dst, half, shape, strides).unwrap();
        assert_eq!(dst, [src.clone(), vec![0; 100]].concat());
    }
}
