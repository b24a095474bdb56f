//! Transposed conversions, beside the plain call on as many values.

use bytemuck::Pod;
use lanecast::{Bf16, F8E4M3, F16, Float};

use super::{Case, Data};

fn case<S: Float + Pod, D: Float + Pod>(operation: &'static str, shape: [usize; 2]) -> Case {
    let pattern = || Data::Weights.pattern::<S>(0.0);
    let mut case = Case::new::<S, D>(operation, shape[0] * shape[1], Data::Weights, pattern);
    case.add_backends(move |converter, src: &[S], dst: &mut [D]| {
        converter.convert_transposed(src, shape, dst).unwrap()
    });
    case.add("plain", |src: &mut [S], dst: &mut [D]| lanecast::convert(src, dst).unwrap());
    case
}

/// The number of values tells the shapes apart.
pub(super) fn all() -> impl Iterator<Item = Case> {
    [[256, 128], [4096, 4096], [5003, 4099]].into_iter().flat_map(|shape| {
        [
            case::<f32, F16>("transposed, f32 to f16", shape),
            case::<Bf16, f32>("transposed, bf16 to f32", shape),
            case::<f32, f64>("transposed, f32 to f64", shape),
            case::<Bf16, F8E4M3>("transposed, bf16 to E4M3", shape),
            case::<F8E4M3, Bf16>("transposed, E4M3 to bf16", shape),
        ]
    })
}
