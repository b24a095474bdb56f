//! `lanecast inspect`.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::DecimalBytes;
use serde::Serialize;

use crate::cli::args::InspectArgs;
use crate::cli::formats::Model;
use crate::cli::input::{self, Inputs, block_elements};
use crate::cli::quantised::{Quantised, find_roles};
use crate::cli::tensor::{Storage, Tensor};
use crate::cli::terminal::{
    counted, number, print, print_json, print_table, progress, shorten, warn,
};
use crate::cli::values::{Norm, TILE, widen};
use crate::{Converter, Dtype, Endian, Format};

// The serialised names are promised to scripts: never change one.

#[derive(Serialize)]
struct Json<'a> {
    input: &'a str,
    input_bytes: u64,
    types: &'a BTreeMap<Cow<'a, str>, Share>,
    quantization: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    layouts: &'a BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<&'a str>,
    tensors: &'a [Row<'a>],
    warnings: &'a [String],
}

#[derive(Default, Serialize)]
struct Share {
    tensors: usize,
    bytes: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    file: &'a str,
    name: Option<&'a str>,
    dtype: Cow<'a, str>,
    shape: Cow<'a, [u64]>,
    bytes: u64,
    quantized: bool,
    #[serde(flatten)]
    floats: Option<Floats>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Floats {
    max_abs: f64,
    nan: u64,
    f16_overflowed: u64,
    f16_underflowed: u64,
}

pub(crate) fn run(args: &InspectArgs) -> Result<()> {
    let (model, mut inputs) = Model::read(&args.input)?;
    model.check_claims(&args.input)?;
    model.check_typed()?;
    let quantised = Quantised::find(&model);
    let found = find_roles(&model, &quantised, &mut inputs, args.block.block);
    let (layouts, refusal) = match found {
        Ok(found) => (found.layouts(), None),
        Err(refusal) => (BTreeMap::new(), Some(format!("{refusal:#}"))),
    };
    let warnings = &Vec::from_iter(model.all_warnings());
    warn(warnings);
    let rows = measure_all(&model, &quantised, &mut inputs, args.quiet)?;

    let mut types = BTreeMap::<_, Share>::new();
    for row in &rows {
        let share = types.entry(row.dtype.clone()).or_default();
        share.tensors += 1;
        share.bytes += row.bytes;
    }
    let (input_bytes, quantization) = (inputs.total_bytes(), quantised.method.as_deref());
    if args.json {
        let input = &args.input.path.to_string_lossy();
        let (types, layouts, refusal, tensors) = (&types, &layouts, refusal.as_deref(), &rows);
        return print_json(&Json {
            input,
            input_bytes,
            types,
            quantization,
            layouts,
            refusal,
            tensors,
            warnings,
        });
    }

    let (name, tensors) = (input::name(&args.input.path), counted(rows.len(), "tensor"));
    print(format_args!("{name}: {tensors}, {}", DecimalBytes(input_bytes)))?;
    let mut types = Vec::from_iter(types);
    types.sort_by_key(|(_, share)| Reverse(share.bytes));
    let cells = types.iter().map(|(dtype, Share { tensors, bytes })| {
        [DecimalBytes(*bytes).to_string(), tensors.to_string(), shorten(dtype).into()]
    });
    print_table(["bytes", "tensors", "type"], cells)?;
    match quantization.map(shorten) {
        Some(method) => {
            let tensors = counted(quantised.count(), "tensor");
            print(format_args!(
                "quantisation: {method}, in {tensors} that convert leaves unchanged"
            ))?;
        }
        None => print("quantisation: none")?,
    }
    for (layout, &count) in &layouts {
        print(format_args!("layout: {layout}: {}", counted(count, "tensor")))?;
    }
    refusal.map_or(Ok(()), |cause| print(format_args!("dequantize would refuse it: {cause}")))?;
    print_tensors(&rows, args.tensors, model.folders.is_some())
}

/// The rows are in the order of the data, which is the only one that a stream allows.
fn measure_all<'a>(
    model: &'a Model,
    quantised: &Quantised,
    inputs: &mut Inputs,
    quiet: bool,
) -> Result<Vec<Row<'a>>> {
    let floats = model.tensors.iter().filter(|tensor| tensor.storage.dtype().is_some());
    inputs.progress = progress(floats.map(|tensor| tensor.bytes.len).sum(), quiet)?;
    let mut tensors = Vec::from_iter(model.tensors.iter().zip(&quantised.tensors));
    tensors.sort_by_key(|(tensor, _)| tensor.bytes.position());
    let mut scratch = ([0.0; TILE], Vec::new());
    let rows = tensors.into_iter().map(|(tensor, &quantized)| {
        let (bytes, floats) = match tensor.storage {
            Storage::Float(format) => measure(tensor, format, inputs, &mut scratch)
                .map(|(bytes, floats)| (bytes, Some(floats)))?,
            _ => (tensor.bytes.len.unwrap_or(0), None),
        };
        let flat = || vec![bytes / tensor.storage.width() as u64].into();
        let shape = tensor.shape.as_deref().map_or_else(flat, Cow::from);
        let (file, name) = (&*model.file_of(tensor).name, tensor.name.as_deref());
        Ok(Row { file, name, dtype: tensor.storage.name(), shape, bytes, quantized, floats })
    });
    let rows = rows.collect::<Result<_>>()?;
    inputs.close()?;
    inputs.progress.finish_and_clear();
    Ok(rows)
}

/// Also returns the bytes read.
fn measure(
    tensor: &Tensor,
    format: Format,
    inputs: &mut Inputs,
    (tile, halves): &mut ([f64; TILE], Vec<u8>),
) -> Result<(u64, Floats)> {
    let (mut rest, width) = (tensor.bytes, format.dtype().size());
    let (mut floats, mut norm) = (Floats::default(), Norm::default());
    while let Some(block) = inputs.next_block(&mut rest, width, block_elements(width))? {
        halves.resize(block.len() / width * 2, 0);
        let report = Converter::new().transcode(
            block,
            format,
            halves,
            Format::new(Dtype::F16, Endian::NATIVE),
        )?;
        floats.nan += report.nan as u64;
        floats.f16_overflowed += report.overflowed as u64;
        floats.f16_underflowed += report.underflowed as u64;
        for part in block.chunks(TILE * width) {
            norm.add(widen(part, &tensor.storage, tile)?);
        }
    }
    Ok((rest.offset - tensor.bytes.offset, Floats { max_abs: norm.largest, ..floats }))
}

/// Those that have NaNs or that f16 would damage, or all.
fn print_tensors(rows: &[Row<'_>], all: bool, name_files: bool) -> Result<()> {
    let count = |of: fn(Floats) -> u64| {
        rows.iter().filter(|row| row.floats.is_some_and(|floats| of(floats) > 0)).count()
    };
    print(format_args!(
        "f16 would overflow values in {}, and flush values to zero in {}; NaNs are in {}",
        counted(count(|floats| floats.f16_overflowed), "tensor"),
        count(|floats| floats.f16_underflowed),
        count(|floats| floats.nan),
    ))?;
    let notable = |floats: Floats| floats.nan + floats.f16_overflowed + floats.f16_underflowed > 0;
    let shown = rows.iter().filter(|row| all || row.floats.is_some_and(notable));
    if shown.clone().next().is_none() {
        return Ok(());
    }
    let cells = shown.map(|row| {
        let cell = |of: fn(Floats) -> String| row.floats.map_or("-".into(), of);
        let name = shorten(row.name.unwrap_or(row.file));
        [
            shorten(&row.dtype).into(),
            shorten(&format!("{:?}", row.shape)).into(),
            cell(|floats| number(floats.max_abs)),
            cell(|floats| floats.nan.to_string()),
            cell(|floats| floats.f16_overflowed.to_string()),
            cell(|floats| floats.f16_underflowed.to_string()),
            if name_files { format!("{}: {name}", row.file) } else { name.into() },
        ]
    });
    print_table(["type", "shape", "max abs", "NaN", "overflow", "flush", "tensor"], cells)
}
