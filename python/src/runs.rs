//! Copying between an array whose elements lie apart and a buffer in which they lie together.
#![expect(unsafe_code, reason = "reads and writes memory that Python owns")]

use std::{ptr, slice};

use lanecast::{Converter, Dtype, Endian, Format};

/// How many runs lie between one that is read and one that is prefetched.
const RUNS_AHEAD: isize = 6;
const CACHE_LINE: usize = 64;

/// Runs of an array's elements. Each pair is for the elements of a run, and for the runs.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    pub(crate) first: *mut u8,
    pub(crate) width: usize,
    pub(crate) counts: [usize; 2],
    /// In bytes.
    pub(crate) strides: [isize; 2],
}

/// Whether the library can transpose a matrix whose rows start `pitch` bytes apart, and is faster than
/// a loop over its elements of `width` bytes.
pub(crate) fn pays_to_transpose([rows, columns]: [usize; 2], pitch: isize, width: usize) -> bool {
    let Ok(pitch) = usize::try_from(pitch) else { return false };
    rows * columns >= 1024
        && rows >= 8
        && (columns >= 8 || pitch == columns * width)
        && pitch.is_multiple_of(width)
}

impl Runs {
    pub(crate) fn bytes(self) -> usize {
        self.counts[0] * self.counts[1] * self.width
    }

    /// The strides of the same runs in a buffer.
    fn together(self) -> [isize; 2] {
        [self.width as isize, (self.counts[0] * self.width) as isize]
    }

    /// # Safety
    /// They are elements of one array, and no writer of ours has them or what lies between them.
    pub(crate) unsafe fn gather(self, buffer: &mut [u8]) {
        let (Self { first, width, counts: [len, count], strides: [pitch, stride] }, buffer) =
            (self, &mut buffer[..self.bytes()]);
        if stride == width as isize
            && pays_to_transpose(self.counts, pitch, width)
            && let Some(dtype) = [Dtype::F8E4M3, Dtype::F16, Dtype::F32, Dtype::F64]
                .into_iter()
                .find(|dtype| dtype.size() == width)
        {
            // SAFETY: the caller's promise. It reaches from the first element to the last.
            let src =
                unsafe { slice::from_raw_parts(first, (len - 1) * pitch as usize + count * width) };
            let (bits, strides) =
                (Format::new(dtype, Endian::NATIVE), [pitch as usize / width, len]);
            if Converter::new()
                .convert_bytes_transposed(src, bits, buffer, bits, self.counts, strides)
                .is_ok()
            {
                return;
            }
        }
        // SAFETY: the caller's promise, and the buffer has room.
        unsafe {
            copy((first, self.strides), (buffer.as_mut_ptr(), self.together()), self.counts, width)
        }
    }

    /// # Safety
    /// They are elements of an array, and nothing else uses them meanwhile.
    pub(crate) unsafe fn scatter(self, buffer: &[u8]) {
        let from = (buffer[..self.bytes()].as_ptr(), self.together());
        // SAFETY: the caller's promise, and the buffer holds them all.
        unsafe { copy(from, (self.first, self.strides), self.counts, self.width) }
    }
}

/// Each side is an address and strides, as in [`Runs`].
///
/// # Safety
/// Each has all those elements, and they do not overlap.
unsafe fn copy(
    (from, mut steps): (*const u8, [isize; 2]),
    (to, mut strides): (*mut u8, [isize; 2]),
    mut counts: [usize; 2],
    mut width: usize,
) {
    if steps[0] == strides[0] {
        // A run that lies together on both sides is one wide element.
        (width, counts[0]) = (width * counts[0], 1);
    }
    if counts[0] < counts[1].min(4) {
        // The inner loop is the longer one.
        (counts, steps, strides) =
            ([counts[1], counts[0]], [steps[1], steps[0]], [strides[1], strides[0]]);
    }
    let each = move |width: usize, [step, stride]: [isize; 2]| {
        for run in 0..counts[1] as isize {
            for index in 0..counts[0] as isize {
                let from = from.wrapping_offset(run * steps[1] + index * step);
                if width >= CACHE_LINE {
                    prefetch(from.wrapping_offset(step.wrapping_mul(RUNS_AHEAD)), width);
                }
                // SAFETY: the caller's promise.
                unsafe {
                    ptr::copy_nonoverlapping(
                        from,
                        to.offset(run * strides[1] + index * stride),
                        width,
                    )
                };
            }
        }
    };
    // A constant width is one load and one store. With constant strides too, the loop is vectorised.
    match (width, [steps[0], strides[0]]) {
        (1, [2, 1]) => each(1, [2, 1]),
        (2, [4, 2]) => each(2, [4, 2]),
        (4, [8, 4]) => each(4, [8, 4]),
        (1, inner) => each(1, inner),
        (2, inner) => each(2, inner),
        (4, inner) => each(4, inner),
        (8, inner) => each(8, inner),
        (12, inner) => each(12, inner),
        (16, inner) => each(16, inner),
        (_, inner) => each(width, inner),
    }
}

/// Asks for the start of a run. The CPU's own prefetchers find it only once it is being read.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch(start: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..len.min(8 * CACHE_LINE)).step_by(CACHE_LINE) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every such CPU has the instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(offset).cast()) };
    }
}
