//! Reverses the fields of records, one after another. The slices hold whole records.

use crate::types::view::{self, Sink};

#[cfg_attr(vector, inline(never))]
pub(crate) fn swap(mut src: &[u8], mut dst: &mut [Sink], widths: &[usize]) {
    for &width in widths.iter().cycle() {
        let (Some(field), Some(place)) = (src.split_off(..width), dst.split_off_mut(..width))
        else {
            return;
        };
        match width {
            2 => view::map(field, place, u16::swap_bytes),
            4 => view::map(field, place, u32::swap_bytes),
            8 => view::map(field, place, u64::swap_bytes),
            _ => field.rchunks(1).zip(place.chunks_mut(1)).for_each(|(a, b)| Sink::copy(a, b)),
        }
    }
}

#[cfg_attr(vector, inline(never))]
pub(crate) fn swap_in_place(mut bytes: &mut [u8], widths: &[usize]) {
    for &width in widths.iter().cycle() {
        let Some(field) = bytes.split_off_mut(..width) else { return };
        match width {
            2 => view::map_in_place(field, u16::swap_bytes),
            4 => view::map_in_place(field, u32::swap_bytes),
            8 => view::map_in_place(field, u64::swap_bytes),
            _ => field.reverse(),
        }
    }
}
