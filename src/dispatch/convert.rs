//! The two conversions.

#[cfg(hand_written)]
use core::cell::Cell;
use core::marker::PhantomData;

use super::{Call, Operation};
#[cfg(hand_written)]
use crate::arch::{Bf16Instruction, Simd};
#[cfg(vector)]
use crate::kernel::ieee;
#[cfg(hand_written)]
use crate::kernel::ieee::{ByInstruction, ByIntegers, DefaultKernel, GeneralKernel, Rules, ToBf16};
use crate::reference;
#[cfg(hand_written)]
use crate::types::dtype::Dtype;
use crate::types::encoding::Encoding;
use crate::types::report::Report;

/// The default options as constants, and nothing counted. `S` and `D` differ.
pub(super) struct DefaultConversion<'a, S, D>(pub(super) Call<'a>, pub(super) PhantomData<(S, D)>);

impl<S: Encoding, D: Encoding> Operation for DefaultConversion<'_, S, D> {
    type Output = ();

    #[inline(always)]
    fn scalar(self) {
        reference::convert_default::<S, D>(self.0.src, self.0.dst, self.0.settings.request.foreign);
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) {
        ieee::portable::convert_default::<S, D>(
            self.0.src,
            self.0.dst,
            self.0.settings.request.foreign,
        );
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) {
        self.on_fitting_vectors(ByIntegers(lanes));
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd_with_bf16<B: Bf16Instruction>(self, instruction: B) {
        let Call { src, dst, tuning, .. } = &self.0;
        if const { D::DTYPE.is(Dtype::Bf16) }
            && !(S::DTYPE.is(Dtype::F32)
                && tuning.bf16_by_integers.contains(&(src.len() + dst.len())))
            && instruction.keeps_subnormals()
        {
            self.on_fitting_vectors(ByInstruction(instruction));
        } else {
            self.on_fitting_vectors(ByIntegers(instruction.lanes()));
        }
    }
}

#[cfg(hand_written)]
impl<S: Encoding, D: Encoding> DefaultConversion<'_, S, D> {
    #[inline(always)]
    fn on_fitting_vectors<R: ToBf16>(self, rounder: R) {
        let (bytes, call) = (self.0.src.len(), self.0);
        if const { ieee::is_short::<R::Lanes, S, D>() && R::Lanes::HAS_LIGHTER }
            && call.tuning.prefers_lighter(bytes + call.dst.len(), !D::DTYPE.is(Dtype::Bf16))
        {
            call.drive(DefaultKernel::<_, S, D>::new(ByIntegers(rounder.lanes().lighter()), bytes));
        } else {
            call.drive(DefaultKernel::<_, S, D>::new(rounder, bytes));
        }
    }
}

/// Any options as data, and the losses counted.
pub(super) struct GeneralConversion<'a, S, D>(pub(super) Call<'a>, pub(super) PhantomData<(S, D)>);

impl<S: Encoding, D: Encoding> Operation for GeneralConversion<'_, S, D> {
    type Output = Report;

    #[inline(always)]
    fn scalar(self) -> Report {
        let Call { src, dst, settings, .. } = self.0;
        reference::convert_general::<S, D>(src, dst, settings.request.foreign, settings.options)
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) -> Report {
        let Call { src, dst, settings, .. } = self.0;
        ieee::portable::convert_general::<S, D>(
            src,
            dst,
            settings.request.foreign,
            settings.options,
        )
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) -> Report {
        let Self(call @ Call { settings, .. }, pair) = self;
        let (rules, report) = (&Rules::new::<S, D>(settings.options), Cell::default());
        call.drive(GeneralKernel {
            lanes,
            rules,
            report: settings.request.reports.then_some(&report),
            pair,
        });
        report.get()
    }
}
