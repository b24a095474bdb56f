//! Records of mixed fields, beside the loop that a user would write for that very record.

use super::{Case, Data, L2, weights};

const WIDTHS: [usize; 5] = [8, 4, 4, 1, 2];
type Record = [u8; 19];

pub(super) fn case() -> Case {
    let mut case = Case::new::<Record, Record>(
        "fields, 8 + 4 + 4 + 1 + 2 bytes",
        L2 / 4,
        Data::Weights,
        weights,
    );
    case.add_backends(|converter, src: &[Record], dst: &mut [Record]| {
        converter.swap_fields(src.as_flattened(), dst.as_flattened_mut(), &WIDTHS).unwrap()
    });
    case.add("in place", |_: &mut [Record], dst: &mut [Record]| {
        lanecast::swap_fields_in_place(dst.as_flattened_mut(), &WIDTHS).unwrap()
    });
    case.add("a plain loop", |src: &mut [Record], dst: &mut [Record]| {
        for (from, to) in src.iter().zip(dst) {
            to[..8]
                .copy_from_slice(&u64::from_be_bytes(from[..8].try_into().unwrap()).to_le_bytes());
            for at in [8, 12] {
                to[at..at + 4].copy_from_slice(
                    &u32::from_be_bytes(from[at..at + 4].try_into().unwrap()).to_le_bytes(),
                );
            }
            to[16..].copy_from_slice(&[from[16], from[18], from[17]]);
        }
    });
    case
}
