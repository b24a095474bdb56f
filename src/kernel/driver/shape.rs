//! What a kernel takes and gives in one step.

/// The most vectors on either side of a step.
pub(super) const MOST_VECTORS: usize = 4;
/// The widest element that a 16-byte shuffle can reverse.
const WIDEST: usize = 16;

/// The driver's memory accesses rest on these numbers, so only the checks below can make them. A
/// kernel's shape is a constant, which makes a failed check a compile error.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(super) source_width: usize,
    pub(super) target_width: usize,
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    pub(super) unroll: usize,
    pub(super) counts: bool,
    pub(super) native_order: bool,
}

impl Shape {
    /// Bytes in one element of each side, and vectors of input.
    ///
    /// # Panics
    /// Unless the output is whole vectors too.
    pub(crate) const fn new(source_width: usize, target_width: usize, inputs: usize) -> Self {
        assert!(source_width.is_power_of_two() && source_width <= WIDEST, "unusable source width");
        assert!(target_width.is_power_of_two() && target_width <= WIDEST, "unusable target width");
        assert!(
            inputs.is_power_of_two() && inputs <= MOST_VECTORS,
            "a step takes 1, 2 or 4 vectors"
        );
        let outputs = inputs * target_width / source_width;
        assert!(outputs >= 1 && outputs <= MOST_VECTORS, "a step must give 1, 2 or 4 vectors");
        Self {
            source_width,
            target_width,
            inputs,
            outputs,
            unroll: 1,
            counts: false,
            native_order: false,
        }
    }

    /// Batches in one turn of the loop over cached data, for a step that is very short.
    pub(crate) const fn unrolled(self, unroll: usize) -> Self {
        assert!(unroll >= 1 && unroll <= MOST_VECTORS);
        Self { unroll, ..self }
    }

    /// The kernel works on bytes, and a call's byte orders mean nothing to it.
    pub(crate) const fn without_byte_order(self) -> Self {
        Self { native_order: true, ..self }
    }

    /// No element may be seen twice. Zeros, which pad a short batch, must count as nothing.
    pub(crate) const fn counting(self) -> Self {
        Self { counts: true, ..self }
    }
}
