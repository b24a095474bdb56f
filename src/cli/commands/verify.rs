//! `lanecast verify`.

use anyhow::{Result, bail, ensure};
use bytemuck::cast_slice;

use crate::cli::names::{DTYPES, NAN_POLICIES, ROUNDINGS};
use crate::cli::terminal::{print, progress};
use crate::{
    Backend, BlockEncoding, Code, Converter, Dtype, Endian, Format, Overflow, Piece, Quantized,
    Report, ScaleRule, ScaleType,
};

/// Runs `work`, which fills a buffer, on every backend, and compares each with the scalar one.
fn compare_backends(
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

fn widest_first() -> impl Iterator<Item = Dtype> {
    let wide = [Dtype::F64, Dtype::F32, Dtype::F16, Dtype::Bf16];
    wide.into_iter().chain(DTYPES.iter().copied().filter(|dtype| dtype.size() == 1))
}

/// Values in native order: every first 16 bits, each followed by bits at and around every tie.
fn boundaries(dtype: Dtype) -> Vec<u8> {
    let ties: &[u64] = match dtype {
        Dtype::F64 => &[0, 1 << 28, 3 << 28, 1 << 41, 3 << 41, 1 << 44, 3 << 44],
        Dtype::F32 => &[0, 1 << 12, 3 << 12, 1 << 15],
        _ => &[0],
    };
    let rest_bits = 8 * dtype.size().saturating_sub(2);
    let rests = ties.iter().flat_map(|tie| [tie.wrapping_sub(1), *tie, tie + 1]);
    let values = rests.flat_map(|rest| {
        (0..1 << 16).map(move |first: u64| (first << rest_bits).wrapping_add(rest))
    });
    let unused = if cfg!(target_endian = "big") { 8 - dtype.size() } else { 0 };
    // One value fewer, so that the last batch is not whole.
    values
        .skip(1)
        .flat_map(|bits| bits.to_ne_bytes().into_iter().skip(unused).take(dtype.size()))
        .collect()
}

fn verify_default(what: &str, bytes: &[u8], from: Dtype, to: Dtype) -> Result<()> {
    compare_backends(what, bytes.len() / from.size() * to.size(), |backend, dst| {
        let [from, to] = [from, to].map(|dtype| Format::new(dtype, Endian::NATIVE));
        Converter::new()
            .with_backend(backend)
            .convert_bytes(bytes, from, dst, to)
            .map(|()| Report::default())
    })
}

fn verify_source(from: Dtype) -> Result<()> {
    let native = boundaries(from);
    let (count, mut big_endian) = (native.len() / from.size(), native.clone());
    if Endian::NATIVE == Endian::Little {
        Converter::new()
            .with_backend(Backend::SCALAR)
            .swap_raw_in_place(&mut big_endian, from.size())?;
    }
    for to in widest_first() {
        let what = &format!("{from} to {to}");
        // Slices short enough for the cache take another path than long ones.
        let mut parts = native.chunks(4099 * from.size()).chain([&*native]);
        parts.try_for_each(|part| verify_default(what, part, from, to))?;
        // Transposed, with edges that are no whole squares.
        compare_backends(what, 203 * 301 * to.size(), |backend, dst| {
            let [from, to] = [from, to].map(|dtype| Format::new(dtype, Endian::NATIVE));
            let converter = Converter::new().with_backend(backend);
            converter
                .convert_bytes_transposed(&native, from, dst, to, [203, 301], [301, 203])
                .map(|()| Report::default())
        })?;
        for (i, &nan) in NAN_POLICIES.iter().enumerate() {
            let overflow = [Overflow::Ieee, Overflow::Saturate, Overflow::Auto][i % 3];
            let converter = Converter::new()
                .with_nan(nan)
                .with_rounding(ROUNDINGS[i % ROUNDINGS.len()])
                .with_overflow(overflow);
            let (from, to) = (Format::new(from, Endian::Big), Format::new(to, Endian::Little));
            compare_backends(what, count * to.dtype().size(), |backend, dst| {
                converter.with_backend(backend).transcode(&big_endian, from, dst, to)
            })?;
        }
        print(format_args!("ok  {what}: {count} values, 7 sets of options"))?;
    }
    Ok(())
}

/// Every bf16, in blocks of neighbours, to codes and back.
fn verify_blocks(what: &str, encoding: BlockEncoding, scale: ScaleType) -> Result<()> {
    let (values, bf16) = (Vec::from_iter(0..=u16::MAX), Format::new(Dtype::Bf16, Endian::NATIVE));
    let (values, piece) = (cast_slice(&values), Piece::new(encoding, &[256, 256])?);
    compare_backends(what, values.len(), |backend, dst| {
        let converter = Converter::new().with_backend(backend);
        let mut codes = vec![0; piece.codes().end as usize];
        let mut scales = vec![0; piece.scales().end as usize * scale.size()];
        let mut report = Report::default();
        converter.quantize_bytes(&piece, values, bf16, &mut codes, &mut scales)?;
        // Row by row, so that the extreme ones do not keep the others from the fastest kernels.
        for (row, dst) in piece.cut(256).zip(dst.chunks_mut(512)) {
            let [first, end] =
                [row.scales().start, row.scales().end].map(|at| at as usize * scale.size());
            let stored = Quantized::new(
                &codes[row.codes().start as usize..row.codes().end as usize],
                &scales[first..end],
            );
            report += converter.dequantize_bytes_with_report(&row, stored, dst, bf16)?;
            converter.dequantize_bytes(&row, stored, dst, bf16)?;
        }
        Ok(report)
    })?;
    print(format_args!("ok  {what}: {} values, to blocks and back", piece.values().end))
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
        for to in widest_first().filter(|to| to.size() < 4) {
            let what = format!("f32 to {to} from {high:04X}0000 on");
            verify_default(&what, cast_slice(&values), Dtype::F32, to)?;
        }
        bar.inc(4 << 16);
    }
    drop(bar);
    print("ok  f32 to every narrower type: all 2^32 values")
}

pub(crate) fn run(exhaustive: bool) -> Result<()> {
    widest_first().try_for_each(verify_source)?;
    let singles = ScaleType::Float(Format::new(Dtype::F32, Endian::NATIVE));
    for (what, code, scale, block, rule) in [
        ("FP8", Code::F8E4M3, singles, [2, 128], ScaleRule::Ocp),
        ("MXFP4", Code::F4x2, ScaleType::E8M0, [1, 32], ScaleRule::Ocp),
        ("INT8", Code::I8, singles, [1, 256], ScaleRule::Ocp),
        ("INT4 with the search", Code::U4x2, singles, [1, 64], ScaleRule::Search),
    ] {
        verify_blocks(what, BlockEncoding::new(code, scale, block).with_scale_rule(rule), scale)?;
    }
    verify_swaps()?;
    if exhaustive {
        verify_every_f32()?;
    }
    let backends: Vec<&str> = Backend::available().map(Backend::name).collect();
    print(format_args!("All backends give the same bits: {}", backends.join(" ")))
}
