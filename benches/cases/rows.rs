//! One embedding between f32 and INT8, beside the plain loops that a user would write.

use std::hint::black_box;

use lanecast::{Blocks, Converter};

use super::{Case, Data, weights};

fn reading(values: usize) -> Case {
    let mut case = Case::new::<i8, f32>("one row, INT8 to f32", values, Data::Weights, weights);
    let (row, scale) = (Blocks::new([1, values], [1, values]).unwrap(), black_box(0.003f32));
    case.add("lanecast", move |codes: &mut [i8], dst: &mut [f32]| {
        Converter::new().dequantize(codes, &[scale], row, dst).unwrap()
    });
    case.add("a plain loop", move |codes: &mut [i8], dst: &mut [f32]| {
        dst.iter_mut().zip(codes).for_each(|(to, code)| *to = f32::from(*code) * scale)
    });
    case
}

fn writing(values: usize) -> Case {
    let mut case = Case::new::<f32, i8>("one row, f32 to INT8", values, Data::Weights, weights);
    let row = Blocks::new([1, values], [1, values]).unwrap();
    case.add("lanecast", move |src: &mut [f32], codes: &mut [i8]| {
        Converter::new().quantize(src, row, codes, black_box(&mut [0f32])).unwrap()
    });
    case.add("a plain loop", move |src: &mut [f32], codes: &mut [i8]| {
        let scale = black_box(src.iter().fold(0f32, |largest, x| largest.max(x.abs())) / 127.0);
        codes.iter_mut().zip(src).for_each(|(code, x)| *code = (*x / scale).round() as i8)
    });
    case
}

pub(super) fn all() -> impl Iterator<Item = Case> {
    [128, 384, 1000].into_iter().flat_map(|values| [reading(values), writing(values)])
}
