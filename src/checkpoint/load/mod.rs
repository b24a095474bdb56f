//! The values of a quantised weight, read piece by piece, so that none has to fit in memory.

mod dequantize;
mod transpose;

use std::ops::Range;

use anyhow::Result;

use super::layouts::Weight;
use super::ranges::{PIECE, within};
use super::reader::Reader;
use crate::{Converter, Format, Piece};
pub(crate) use dequantize::{Dequantizer, Visit};
use transpose::{PanelBuffers, PanelPlace};

/// The order in which the values of a transposed weight may come.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// From the first to the last, if `comes_in_order` says so. It takes more memory.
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

/// Some of a weight's result that is made in one go, by any thread.
pub(crate) enum Portion {
    Values(Range<u64>),
    Panel(PanelPlace),
}

pub(crate) type Portions = Box<dyn Iterator<Item = Portion> + Send>;

impl Portion {
    /// Portions that hold the `wanted` values, and few others.
    pub(crate) fn covering(weight: &Weight, wanted: Range<u64>, order: Order) -> Result<Portions> {
        if let Some(shape) = weight.transposed.filter(|_| !wanted.is_empty()) {
            return Ok(Box::new(
                PanelPlace::covering(shape, wanted, order.panel_rows()).map(Self::Panel),
            ));
        }
        Self::as_stored(weight, wanted)
    }

    /// Portions for `wanted` values that are counted as their codes lie, and are not transposed.
    pub(crate) fn as_stored(weight: &Weight, wanted: Range<u64>) -> Result<Portions> {
        if wanted.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let in_a_byte = weight.code.values_in_a_byte() as u64;
        let bytes = wanted.start / in_a_byte * in_a_byte..wanted.end.next_multiple_of(in_a_byte);
        let pieces = Piece::new(weight.encoding, &weight.shape)?.part(bytes)?.cut(PIECE);
        Ok(Box::new(pieces.map(|piece| Self::Values(piece.values()))))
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
                dequantizer.read(reader, range.clone(), &mut buffers.values)?;
                visit(range.start, &buffers.values)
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

/// Fills `dst`, which has just room for them, with the `wanted` values of a weight's result.
pub(crate) fn fill_with_weight(
    weight: &Weight,
    wanted: Range<u64>,
    reader: &mut Reader<'_>,
    dst: &mut [u8],
    to: Format,
) -> Result<()> {
    let mut dequantizer = Dequantizer::new(weight, to, Converter::new(), reader)?;
    let (in_a_byte, width) = (weight.code.values_in_a_byte() as u64, to.dtype().size());
    // Values that come from whole bytes in their stored order need no buffer on the way.
    let start = wanted.start.next_multiple_of(in_a_byte).min(wanted.end);
    let end = if weight.transposed.is_some() { start } else { wanted.end / in_a_byte * in_a_byte };
    let direct = start..end.max(start);
    if !direct.is_empty() {
        dequantizer.fill(
            reader,
            direct.clone(),
            &mut dst[within(direct.clone(), &wanted, width)],
        )?;
    }
    for rest in [wanted.start..direct.start, direct.end..wanted.end] {
        let portions = Portion::covering(weight, rest.clone(), Order::Any)?;
        visit_all(portions, &mut dequantizer, reader, &mut |first, values| {
            let given = first..first + (values.len() / width) as u64;
            let used = given.start.max(rest.start)..given.end.min(rest.end);
            if !used.is_empty() {
                dst[within(used.clone(), &wanted, width)]
                    .copy_from_slice(&values[within(used, &given, width)]);
            }
            Ok(())
        })?;
    }
    Ok(())
}
