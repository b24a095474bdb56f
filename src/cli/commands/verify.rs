//! `lanecast verify`.

use crate::{Backend, Bf16, Converter, Dtype, Endian, F16, Float, Format, Overflow, Report};
use anyhow::{Result, bail, ensure};

use crate::cli::names::{NAN_POLICIES, ROUNDINGS, dtype_name};
use crate::cli::terminal::{print, progress};

/// Runs `work`, which fills a buffer, on every backend, and compares each with the scalar one.
pub(super) fn compare_backends(
    what: &str,
    len: usize,
    work: impl Fn(Backend, &mut [u8]) -> Result<Report, crate::Error>,
) -> Result<()> {
    let (mut want, mut got) = (vec![0; len], vec![0; len]);
    let reference = work(Backend::SCALAR, &mut want)?;
    for backend in Backend::available().skip(1) {
        got.fill(0xA5);
        let report = work(backend, &mut got)?;
        if got != want {
            let at = got.iter().zip(&want).take_while(|(a, b)| a == b).count();
            bail!("{backend} differs from the reference in {what}, at byte {at} of the results");
        }
        ensure!(report == reference, "{backend} counts {report:?} in {what}, not {reference:?}");
    }
    Ok(())
}

/// Big-endian values: every first 16 bits, each followed by bits at and around every tie.
fn boundaries(dtype: Dtype) -> Vec<u8> {
    let rest_bits = 8 * (dtype.size() as u32 - 2);
    let ties: &[u64] = match dtype {
        Dtype::F64 => &[0, 1 << 28, 3 << 28, 1 << 41, 3 << 41, 1 << 44, 3 << 44],
        Dtype::F32 => &[0, 1 << 12, 3 << 12, 1 << 15],
        Dtype::F16 | Dtype::Bf16 => &[0],
    };
    let rests = ties.iter().flat_map(|tie| [tie.wrapping_sub(1), *tie, tie + 1]);
    let values = rests.flat_map(|rest| {
        (0..1 << 16).map(move |first: u64| (first << rest_bits).wrapping_add(rest))
    });
    // One value fewer, so that the last batch is not whole.
    values.skip(1).flat_map(|bits| bits.to_be_bytes().into_iter().skip(8 - dtype.size())).collect()
}

fn verify_default<S: Float, D: Float>(what: &str, values: &[S]) -> Result<()> {
    compare_backends(what, values.len() * size_of::<D>(), |backend, dst| {
        let converter = Converter::new().with_backend(backend);
        converter.encode::<S, D>(values, Endian::NATIVE, dst).map(|()| Report::default())
    })
}

fn verify_pair<S: Float, D: Float>(
    from: Dtype,
    to: Dtype,
    bytes: &[u8],
    values: &[S],
) -> Result<()> {
    let what = &format!("{} to {}", dtype_name(from), dtype_name(to));
    // Slices short enough for the cache take another path than long ones.
    values.chunks(4099).chain([values]).try_for_each(|part| verify_default::<S, D>(what, part))?;
    for (i, &(_, nan)) in NAN_POLICIES.iter().enumerate() {
        let overflow = if i % 3 == 1 { Overflow::Saturate } else { Overflow::Ieee };
        let converter = Converter::new()
            .with_nan(nan)
            .with_rounding(ROUNDINGS[i % 4].1)
            .with_overflow(overflow);
        let (from, to) = (Format::new(from, Endian::Big), Format::new(to, Endian::Little));
        compare_backends(what, values.len() * size_of::<D>(), |backend, dst| {
            converter.with_backend(backend).transcode(bytes, from, dst, to)
        })?;
    }
    print(format_args!("ok  {what}: {} values, 7 sets of options", values.len()))
}

fn verify_source<S: Float + Default>(from: Dtype) -> Result<()> {
    let bytes = &boundaries(from);
    let mut values = vec![S::default(); bytes.len() / from.size()];
    Converter::new().with_backend(Backend::SCALAR).decode::<S, S>(
        bytes,
        Endian::Big,
        &mut values,
    )?;
    verify_pair::<S, f64>(from, Dtype::F64, bytes, &values)?;
    verify_pair::<S, f32>(from, Dtype::F32, bytes, &values)?;
    verify_pair::<S, F16>(from, Dtype::F16, bytes, &values)?;
    verify_pair::<S, Bf16>(from, Dtype::Bf16, bytes, &values)
}

fn verify_swaps() -> Result<()> {
    let bytes: Vec<u8> = (0..=u8::MAX).cycle().take(16 * 300).collect();
    for (width, count) in
        [2, 4, 8, 16].into_iter().flat_map(|width| (0..300).map(move |count| (width, count)))
    {
        compare_backends("swaps", width * count, |backend, dst| {
            dst.copy_from_slice(&bytes[..dst.len()]);
            Converter::new()
                .with_backend(backend)
                .swap_raw_in_place(dst, width)
                .map(|()| Report::default())
        })?;
    }
    print("ok  swaps of 2, 4, 8 and 16 bytes")
}

fn verify_every_f32() -> Result<()> {
    let bar = progress(Some(4 << 32), false)?;
    for high in 0..1u32 << 16 {
        let values: Vec<f32> = (0..1 << 16).map(|low| f32::from_bits(high << 16 | low)).collect();
        verify_default::<f32, Bf16>(&format!("f32 to bf16 from {high:04X}0000 on"), &values)?;
        verify_default::<f32, F16>(&format!("f32 to f16 from {high:04X}0000 on"), &values)?;
        bar.inc(4 << 16);
    }
    drop(bar);
    print("ok  f32 to bf16 and to f16: all 2^32 values")
}

pub(crate) fn run(exhaustive: bool) -> Result<()> {
    verify_source::<f64>(Dtype::F64)?;
    verify_source::<f32>(Dtype::F32)?;
    verify_source::<F16>(Dtype::F16)?;
    verify_source::<Bf16>(Dtype::Bf16)?;
    verify_swaps()?;
    if exhaustive {
        verify_every_f32()?;
    }
    let backends: Vec<&str> = Backend::available().map(Backend::name).collect();
    print(format_args!("All backends give the same bits: {}", backends.join(" ")))
}
