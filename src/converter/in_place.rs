//! Conversion within one buffer.

use super::Converter;
use crate::types::dtype::Dtype;
use crate::types::element::Float;
use crate::types::request::Request;
use crate::types::view::{self, Sink};

/// A microcontroller has little stack, and its scalar loop gains nothing from a long run.
const STAGE_BYTES: usize = if cfg!(vector) { 2048 } else { 64 };

/// # Converting in place
impl Converter {
    /// Converts `data` into the front of its own memory, and returns that part. What `data` holds
    /// behind it is unspecified.
    ///
    /// ```
    /// use lanecast::{Bf16, Converter};
    ///
    /// let mut weights = vec![1f32; 1000];
    /// let narrowed: &mut [Bf16] = Converter::new().narrow_in_place(&mut weights);
    /// assert_eq!(narrowed, [Bf16::ONE; 1000]);
    /// ```
    ///
    /// A wider target does not compile:
    ///
    /// ```compile_fail,E0080
    /// lanecast::Converter::new().narrow_in_place::<f32, f64>(&mut [1.0]);
    /// ```
    #[inline]
    pub fn narrow_in_place<S: Float, D: Float>(self, data: &mut [S]) -> &mut [D] {
        const { assert!(size_of::<D>() <= size_of::<S>(), "narrow_in_place cannot widen") };
        let (count, wide, narrow) = (data.len(), size_of::<S>(), size_of::<D>());
        let bytes = view::slice_as_mut::<S, u8>(data);
        let mut stage = [0; STAGE_BYTES];
        let mut done = if const { Dtype::of::<S>().is(Dtype::of::<D>()) } { count } else { 0 };
        while done < count {
            // Results go straight into the gap that earlier ones have left, which keeps growing.
            // While there is too little of it, the source is copied out of the way.
            let (front, rest) = bytes.split_at_mut(done * wide);
            let gap = &mut front[done * narrow..];
            let staged = STAGE_BYTES / wide;
            let run = (gap.len() / narrow).max(staged).min(count - done);
            let src = &rest[..run * wide];
            if let Some(dst) = gap.get_mut(..run * narrow) {
                self.cast::<S, D>(src, Sink::of(dst), Request::PLAIN);
            } else {
                let stage = &mut stage[..src.len()];
                stage.copy_from_slice(src);
                let dst = &mut bytes[done * narrow..][..run * narrow];
                self.cast::<S, D>(stage, Sink::of(dst), Request::CACHED);
            }
            done += run;
        }
        &mut view::slice_as_mut(data)[..count]
    }
}
