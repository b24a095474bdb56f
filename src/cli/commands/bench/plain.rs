//! The operations on plain values that are timed.

use bytemuck::Pod;

use super::workload::{Family, Trial, Workload, repeated, weights};
use crate::{Bf16, Converter, Dtype, Element, Endian, Error, F8E4M3, F16, Float, I24, Sample};

/// Its source holds weights of the type `from`, whatever `S` takes them for.
fn of<S: Pod, D: Pod>(
    (name, family, from): (String, Family, Dtype),
    call: impl Fn(Converter, &[S], &mut [D]) -> Result<(), Error> + Copy + 'static,
) -> Workload {
    Workload::new(name, family, move |values| Ok(trial(values, from, call)))
}

fn trial<S: Pod, D: Pod>(
    values: usize,
    from: Dtype,
    call: impl Fn(Converter, &[S], &mut [D]) -> Result<(), Error> + Copy + 'static,
) -> Trial {
    let lens = [values * size_of::<S>(), values * size_of::<D>()];
    Trial { values, lens, pattern: Box::new(move || weights(from)), repeat: repeated(call) }
}

fn pair<S: Float + Pod, D: Float + Pod>() -> Workload {
    let types @ [from, to] = [Dtype::of::<S>(), Dtype::of::<D>()];
    of::<S, D>((format!("{from} to {to}"), Family::Pair(types), from), Converter::convert)
}

fn swap<T: Element + Pod>() -> Workload {
    let name = format!("{}-bit swap", 8 * size_of::<T>());
    of::<T, T>((name, Family::Swap(size_of::<T>()), Dtype::F32), Converter::swap_bytes)
}

fn fields() -> Workload {
    of::<[u8; 19], [u8; 19]>(
        ("fields, 8 + 4 + 4 + 1 + 2 bytes".into(), Family::Fields, Dtype::F32),
        |converter, src, dst| {
            converter.swap_fields(src.as_flattened(), dst.as_flattened_mut(), &[8, 4, 4, 1, 2])
        },
    )
}

/// Big-endian samples of `N` bytes, from and to f32.
fn samples<T: Sample, const N: usize>(name: &str) -> [Workload; 2]
where
    [u8; N]: Pod,
{
    let about = |name| (name, Family::Samples, Dtype::F32);
    [
        of::<[u8; N], f32>(about(format!("samples, {name}")), |converter, src, dst| {
            converter.decode_samples::<T, f32>(src.as_flattened(), Endian::Big, 0.001, 0.5, dst)
        }),
        of::<f32, [u8; N]>(about(format!("samples, to {name}")), |converter, src, dst| {
            converter
                .encode_samples::<f32, T>(src, Endian::Big, 1e-5, 0.001, dst.as_flattened_mut())
                .map(drop)
        }),
    ]
}

/// The matrix is as square as the number of values allows.
fn transposed<S: Float + Pod, D: Float + Pod>() -> Workload {
    let [from, to] = [Dtype::of::<S>(), Dtype::of::<D>()];
    Workload::new(format!("transposed, {from} to {to}"), Family::Transposed, move |values| {
        let columns =
            (1..=values.isqrt()).rfind(|&columns| values.is_multiple_of(columns)).unwrap_or(1);
        Ok(trial::<S, D>(values, from, move |converter, src, dst| {
            converter.convert_transposed(src, [values / columns, columns], dst)
        }))
    })
}

pub(super) fn all() -> impl Iterator<Item = Workload> {
    let [from_i16, to_i16] = samples::<i16, 2>("i16");
    let usual = [
        pair::<f32, Bf16>(),
        pair::<f32, F16>(),
        pair::<Bf16, f32>(),
        pair::<F16, f32>(),
        pair::<f32, F8E4M3>(),
        pair::<Bf16, F8E4M3>(),
        pair::<F8E4M3, f32>(),
        pair::<F8E4M3, Bf16>(),
        swap::<u16>(),
        swap::<u32>(),
        swap::<u64>(),
        from_i16,
        transposed::<f32, F16>(),
    ];
    let others = [
        pair::<f64, Bf16>(),
        pair::<f64, F16>(),
        pair::<f64, f32>(),
        pair::<f32, f64>(),
        pair::<F16, F8E4M3>(),
        pair::<F8E4M3, F16>(),
        fields(),
        to_i16,
        transposed::<Bf16, f32>(),
        transposed::<f32, f64>(),
        transposed::<Bf16, F8E4M3>(),
        transposed::<F8E4M3, Bf16>(),
    ];
    usual
        .into_iter()
        .map(Workload::usual)
        .chain(others)
        .chain(samples::<i8, 1>("i8"))
        .chain(samples::<I24, 3>("24 bits"))
}
