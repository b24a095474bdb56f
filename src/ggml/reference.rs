//! The plain reader, which defines every value. Only a scale of MXFP4 can be subnormal, and otherwise
//! no step depends on the CPU or its mode.

use super::anatomy::{Head, MOST_MULTIPLIERS, MOST_VALUES, half_at};
use super::block_type::{PerType, anatomy_of};
use crate::F16;
use crate::reference::blocks::dequantize;

/// Whole blocks, and room for their values.
pub(super) struct ReadPlainly<'a>(pub(super) &'a [u8], pub(super) &'a mut [f32]);

impl PerType for ReadPlainly<'_> {
    type Output = ();

    #[inline(never)]
    fn run<const TYPE: usize>(self) {
        let anatomy = const { &anatomy_of(TYPE) };
        for (block, values) in
            self.0.chunks_exact(anatomy.bytes).zip(self.1.chunks_exact_mut(anatomy.values))
        {
            let (codes, integers) = (
                &mut [0; MOST_VALUES][..anatomy.values],
                &mut [0; MOST_MULTIPLIERS][..anatomy.multiplier_count()],
            );
            anatomy.codes.read(block, codes);
            if let Some(multipliers) = anatomy.multipliers {
                multipliers.read(block, integers);
            }
            let half = |at| F16::from_bits(half_at(block, at)).to_f32();
            let multiplier = |index: usize| {
                anatomy.multipliers.map(|all| f32::from(integers[index]) + all.range()[0])
            };
            let groups =
                values.chunks_exact_mut(anatomy.group).zip(codes.chunks_exact(anatomy.group));
            for (group, (values, codes)) in groups.enumerate() {
                let scale = match anatomy.head {
                    Head::Half(at) => half(at) * multiplier(group).unwrap_or(1.0),
                    Head::Bytes(scales) => f32::from_bits(scales[usize::from(block[group])]),
                };
                let offset = anatomy.offset.map_or(-0.0, |at| {
                    half(at) * multiplier(anatomy.groups() + group).map_or(1.0, |times| -times)
                });
                let level = |code: u8| match anatomy.table {
                    Some(table) => f32::from(table[usize::from(code % 16)]),
                    None => f32::from(code) - f32::from(anatomy.codes.zero),
                };
                let pairs = values.iter_mut().zip(codes);
                if (1..f32::MIN_POSITIVE.to_bits()).contains(&scale.to_bits()) {
                    pairs.for_each(|(value, &code)| {
                        *value =
                            f32::from_bits(dequantize(level(code).to_bits(), scale.to_bits()).0)
                    });
                    continue;
                }
                for (value, &code) in pairs {
                    let result = level(code) * scale + offset;
                    *value = if result.is_nan() { f32::NAN } else { result };
                }
            }
        }
    }
}
