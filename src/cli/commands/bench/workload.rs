//! One operation on buffers of bytes, ready to be timed.

use std::hint::black_box;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::{Backend, Converter, Dtype, Endian, Error, Format};

/// Too many values for a branch predictor to learn. Longer slices repeat them.
pub(super) const PATTERN: usize = 1 << 18;
const PAGE: usize = 4096;

/// What decides the sizes and the data that are worth timing.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// Between these types.
    Pair([Dtype; 2]),
    /// Of words with this many bytes.
    Swap(usize),
    /// Records of mixed fields.
    Fields,
    /// Between floats and scaled integers.
    Samples,
    /// Converting a matrix into its transpose.
    Transposed,
    /// Quantised blocks, ggml's too.
    Blocks,
    /// A search for scales, which waits for no memory.
    Search,
}

/// An operation of any size.
pub struct Workload {
    /// What the results call it.
    pub name: String,
    /// The operations that it is like.
    pub family: Family,
    /// `lanecast bench` times it unless it is told which to time.
    pub(super) is_usual: bool,
    pub(super) sized: Box<dyn Fn(usize) -> Result<Trial, Error>>,
}

/// Takes a backend or else the default one, the source, the destination, and the number of calls.
pub(super) type Repeat = Box<dyn Fn(Option<Backend>, &[u8], &mut [u8], u64) -> Result<(), Error>>;

/// An operation of one size.
pub struct Trial {
    /// As many as were asked for, or a few more that complete a block or a row.
    pub values: usize,
    /// The bytes of the source, and of the destination.
    pub lens: [usize; 2],
    /// Gives the source, or a start of it that repeats.
    pub pattern: Box<dyn Fn() -> Result<Vec<u8>, Error>>,
    /// Makes the calls. Both slices must be aligned for any number.
    pub repeat: Repeat,
}

impl Workload {
    pub(super) fn new(
        name: impl Into<String>,
        family: Family,
        sized: impl Fn(usize) -> Result<Trial, Error> + 'static,
    ) -> Self {
        Self { name: name.into(), family, is_usual: false, sized: Box::new(sized) }
    }

    pub(super) fn usual(self) -> Self {
        Self { is_usual: true, ..self }
    }

    /// It allocates nothing large yet.
    pub fn with_values(&self, values: usize) -> Result<Trial, Error> {
        (self.sized)(values)
    }
}

/// The loop is compiled for `call`, so that a short call is timed as a program would make it.
pub(super) fn repeated<S: bytemuck::Pod, D: bytemuck::Pod>(
    call: impl Fn(Converter, &[S], &mut [D]) -> Result<(), Error> + Copy + 'static,
) -> Repeat {
    Box::new(move |backend, src, dst, times| {
        let (src, dst) = (cast_slice(src), cast_slice_mut(dst));
        match backend {
            None => (0..times)
                .try_for_each(|_| call(Converter::new(), black_box(src), black_box(&mut *dst))),
            Some(backend) => (0..times).try_for_each(|_| {
                call(Converter::new().with_backend(backend), black_box(src), black_box(&mut *dst))
            }),
        }
    })
}

pub(super) const fn native(dtype: Dtype) -> Format {
    Format::new(dtype, Endian::NATIVE)
}

/// Values that are bell-shaped with a standard deviation of 0.02, as trained weights are.
pub fn weights(dtype: Dtype) -> Result<Vec<u8>, Error> {
    let weight = |index: u64| {
        let mixed = index.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let bytes = (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).to_le_bytes();
        bytes.into_iter().map(|byte| f64::from(byte) - 127.5).sum::<f64>() / 10_453.0
    };
    let (doubles, mut bytes) =
        (Vec::from_iter((1..=PATTERN as u64).map(weight)), vec![0; PATTERN * dtype.size()]);
    Converter::new()
        .convert_bytes(cast_slice(&doubles), native(Dtype::F64), &mut bytes, native(dtype))
        .map(|()| bytes)
}

/// Bytes that start at a chosen offset into a page, all of them touched.
pub struct Buffer {
    storage: Vec<u8>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// The pattern repeats.
    pub fn new(pattern: &[u8], len: usize, offset: usize) -> Self {
        let storage = vec![0; len + 2 * PAGE];
        let mut buffer =
            Self { start: storage.as_ptr().align_offset(PAGE) + offset % PAGE, storage, len };
        for part in buffer.bytes().chunks_mut(pattern.len().max(1)) {
            part.iter_mut().zip(pattern).for_each(|(to, &byte)| *to = byte);
        }
        buffer
    }

    /// All of them.
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..][..self.len]
    }
}
