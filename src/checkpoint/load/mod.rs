//! The values of a quantised weight, read piece by piece, so that none has to fit in memory.

mod arithmetic;
mod dequantize;
mod panel;
mod shuffle;
mod source;
mod transpose;
mod unpack;

use std::ops::Range;

use anyhow::Result;

use super::layouts::Weight;
use super::losses::Losses;
use super::ranges::{cut, within};
use super::reader::Reader;
use super::values::special::{count_zeros, may_have_lost_range};
use crate::{Converter, Format};
use dequantize::step;
pub(crate) use dequantize::{Dequantizer, Visit};
use source::rows_in_a_panel;
use transpose::{PanelBuffers, PanelPlace};

/// The order in which the values of a transposed weight may come.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// The values come from the first to the last, if `comes_in_order` says so. That takes more memory.
    Rising,
    Any,
}

impl Order {
    fn panel_rows(self) -> u64 {
        match self {
            Self::Rising => 64 << 10,
            Self::Any => 16 << 10,
        }
    }
}

pub(crate) fn comes_in_order(weight: &Weight) -> bool {
    weight.transposed.is_none_or(|[rows, _]| rows <= Order::Rising.panel_rows())
}

/// How many values of a weight are best read in one go.
pub(crate) fn portion_len(weight: &Weight) -> u64 {
    rows_in_a_panel(weight).map_or(step(weight), |rows| rows * weight.result.extents()[1])
}

/// Some of a weight's result that is made in one go, by any thread.
pub(crate) enum Portion {
    Values(Range<u64>),
    Panel(PanelPlace),
}

pub(crate) type Portions = Box<dyn Iterator<Item = Portion> + Send>;

impl Portion {
    /// Portions that hold the `wanted` values, and few others.
    pub(crate) fn covering(weight: &Weight, wanted: Range<u64>, order: Order) -> Portions {
        match weight.transposed.filter(|_| !wanted.is_empty()) {
            Some(shape) => {
                Box::new(PanelPlace::covering(shape, wanted, order.panel_rows()).map(Self::Panel))
            }
            None => Self::as_stored(weight, wanted),
        }
    }

    /// Portions for `wanted` values that are counted before any transposition of the result.
    pub(crate) fn as_stored(weight: &Weight, wanted: Range<u64>) -> Portions {
        if wanted.is_empty() {
            return Box::new(std::iter::empty());
        }
        Box::new(cut(wanted, portion_len(weight)).map(Self::Values))
    }

    /// How many values it has.
    pub(crate) fn count(&self) -> u64 {
        match self {
            Self::Values(values) => values.end - values.start,
            Self::Panel(place) => place.count(),
        }
    }

    pub(crate) fn visit(
        &self,
        dequantizer: &mut Dequantizer<'_>,
        reader: &mut Reader<'_>,
        buffers: &mut PortionBuffers,
        visit: Visit<'_>,
    ) -> Result<()> {
        match self {
            Self::Values(range) => {
                dequantizer.stop_at(range.end);
                cut(range.clone(), step(dequantizer.weight)).try_for_each(|part| {
                    dequantizer.read(reader, part.clone(), &mut buffers.values)?;
                    visit(part.start, &buffers.values)
                })
            }
            Self::Panel(place) => buffers.panel.visit(place, dequantizer, reader, visit),
        }
    }
}

/// What a thread keeps from one portion to the next.
#[derive(Default)]
pub(crate) struct PortionBuffers {
    values: Vec<u8>,
    panel: PanelBuffers,
}

/// Hands the values of all `portions` to `visit`, on this thread.
pub(crate) fn visit_all(
    mut portions: Portions,
    dequantizer: &mut Dequantizer<'_>,
    reader: &mut Reader<'_>,
    visit: Visit<'_>,
) -> Result<()> {
    let mut buffers = PortionBuffers::default();
    portions.try_for_each(|portion| portion.visit(dequantizer, reader, &mut buffers, visit))
}

/// What all of a weight would lose in the format `to`.
pub(crate) fn measure(weight: &Weight, to: Format, reader: &mut Reader<'_>) -> Result<Losses> {
    let mut dequantizer = Dequantizer::new(weight, to, Converter::new(), reader)?.with_report();
    let (portions, mut zeros) = (Portion::as_stored(weight, 0..weight.count()), 0);
    visit_all(portions, &mut dequantizer, reader, &mut |_, values| {
        zeros += count_zeros(values, to) as u64;
        Ok(())
    })?;
    Ok(dequantizer.take_losses(weight.count(), zeros))
}

/// Fills `dst`, which has just room for them, with the `wanted` values of a weight's result. Returns
/// whether they may have lost their range, which only `measure` can settle.
pub(crate) fn fill_with_weight(
    weight: &Weight,
    wanted: Range<u64>,
    reader: &mut Reader<'_>,
    dst: &mut [u8],
    (to, converter): (Format, Converter),
) -> Result<bool> {
    let mut dequantizer = Dequantizer::new(weight, to, converter, reader)?;
    let (width, mut is_suspect) = (to.dtype().size(), false);
    if weight.transposed.is_none() {
        dequantizer.stop_at(wanted.end);
        let step = step(weight);
        // Each step is looked at while it is in the cache.
        for part in cut(wanted.start - wanted.start % step..wanted.end, step) {
            let part = part.start.max(wanted.start)..part.end;
            let values = &mut dst[within(part.clone(), &wanted, width)];
            dequantizer.fill(reader, part, values)?;
            is_suspect = is_suspect || may_have_lost_range(values, to);
        }
    } else {
        let portions = Portion::covering(weight, wanted.clone(), Order::Any);
        visit_all(portions, &mut dequantizer, reader, &mut |first, values| {
            let given = first..first + (values.len() / width) as u64;
            let used = given.start.max(wanted.start)..given.end.min(wanted.end);
            if !used.is_empty() {
                let values = &values[within(used.clone(), &given, width)];
                dst[within(used, &wanted, width)].copy_from_slice(values);
                is_suspect = is_suspect || may_have_lost_range(values, to);
            }
            Ok(())
        })?;
    }
    Ok(is_suspect || dequantizer.arithmetic.has_infinite_scale)
}
