//! `lanecast inspect`.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::DecimalBytes;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::checkpoint::container::gguf::GgufHeader;
use crate::checkpoint::input::{self};
use crate::checkpoint::layouts::{Role, Roles, Survey, Weight, is_e8m0, seemingly_scaled};
use crate::checkpoint::measure::statistics::{InF16, Inspector, Statistics};
use crate::checkpoint::model::Model;
use crate::checkpoint::opened::{Need, Opened};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::text::{counted, shorten, shown_path};
use crate::cli::advice::explain;
use crate::cli::args::InspectArgs;
use crate::cli::input::{check_claims, check_typed, read_model};
use crate::cli::terminal::{number, print, print_json, print_table, progress, warn};
use crate::{Endian, ScaleType};

// The serialised names are promised to scripts: never change one.

#[derive(Serialize)]
struct InspectJson<'a> {
    input: &'a str,
    input_bytes: u64,
    types: &'a BTreeMap<Cow<'a, str>, Share>,
    quantization: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    layouts: &'a BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gguf: Option<AboutGguf>,
    tensors: &'a [InspectRow<'a>],
    warnings: &'a [String],
}

#[derive(Serialize)]
struct AboutGguf {
    version: u32,
    big_endian: bool,
    architecture: Option<String>,
    bits_per_weight: f64,
    metadata: Map<String, Value>,
}

impl AboutGguf {
    fn of(model: &Model) -> Option<Self> {
        let GgufHeader { version, endian, metadata } = model.gguf()?;
        let sum = |measure: fn(&Tensor) -> Option<u64>| {
            model.tensors.iter().filter_map(measure).sum::<u64>() as f64
        };
        Some(Self {
            version: *version,
            big_endian: *endian == Endian::Big,
            architecture: metadata.architecture(),
            bits_per_weight: 8.0 * sum(|tensor| tensor.as_stored().bytes.len)
                / sum(Tensor::count).max(1.0),
            metadata: metadata.json("").map(|(key, value)| (key.into(), value)).collect(),
        })
    }

    fn print(&self) -> Result<()> {
        let (name, order) = (
            self.architecture.as_deref().unwrap_or("unknown"),
            if self.big_endian { "big" } else { "little" },
        );
        print(format_args!(
            "architecture: {}, at {:.2} bits for each weight, in {order}-endian GGUF",
            shorten(name),
            self.bits_per_weight
        ))
    }
}

#[derive(Default, Serialize)]
struct Share {
    tensors: usize,
    bytes: u64,
}

#[derive(Serialize)]
struct InspectRow<'a> {
    file: &'a str,
    name: Option<&'a str>,
    dtype: Cow<'a, str>,
    shape: Cow<'a, [u64]>,
    bytes: u64,
    quantized: bool,
    #[serde(flatten)]
    stored: Option<Statistics>,
    /// What f16 would lose. A quantised weight is dequantised first.
    #[serde(flatten)]
    in_f16: Option<InF16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dequantized: Option<Statistics>,
    /// FP8 with no scale that reaches its type's largest value.
    #[serde(skip)]
    seems_scaled: bool,
}

impl InspectRow<'_> {
    fn values(&self) -> Option<Statistics> {
        self.dequantized.or(self.stored)
    }
}

pub(crate) fn run(args: &InspectArgs) -> Result<()> {
    let model = read_model(&args.input, &[])?;
    check_claims(&model, &args.input)?;
    check_typed(&model)?;
    let Opened { model, survey, found, mut findings, refusal } =
        Opened::new(model, Need::AnyValues, args.layout.block, args.layout.for_looking())?;
    let (refusal, layouts) = (refusal.as_ref().map(explain), found.layouts(&model));
    let rows = measure_all(&model, &survey, &found, args.quiet)?;
    let scaled = rows.iter().filter(|row| row.seems_scaled).filter_map(|row| row.name);
    findings.extend(seemingly_scaled(&Vec::from_iter(scaled)));
    let warnings = warn(&findings);

    let mut types = BTreeMap::<_, Share>::new();
    for row in &rows {
        let share = types.entry(row.dtype.clone()).or_default();
        share.tensors += 1;
        share.bytes += row.bytes;
    }
    let (input_bytes, quantization) = (model.bytes_seen(), survey.method.as_deref());
    let gguf = AboutGguf::of(&model);
    if args.json {
        let input = &shown_path(&args.input.path);
        let (types, layouts, refusal, tensors) = (&types, &layouts, refusal.as_deref(), &rows);
        return print_json(&InspectJson {
            input,
            input_bytes,
            types,
            quantization,
            layouts,
            refusal,
            gguf,
            tensors,
            warnings: &warnings,
        });
    }

    let (name, tensors) = (input::name(&args.input.path), counted(rows.len(), "tensor"));
    print(format_args!("{name}: {tensors}, {}", DecimalBytes(input_bytes)))?;
    gguf.iter().try_for_each(AboutGguf::print)?;
    let mut types = Vec::from_iter(types);
    types.sort_by_key(|(_, share)| Reverse(share.bytes));
    let cells = types.iter().map(|(dtype, Share { tensors, bytes })| {
        [DecimalBytes(*bytes).to_string(), tensors.to_string(), shorten(dtype).into()]
    });
    print_table(&["bytes", "tensors", "type"], cells)?;
    match quantization.map(shorten) {
        Some(method) => {
            let tensors = counted(survey.count(&model), "tensor");
            print(format_args!(
                "quantisation: {method}, in {tensors} that convert leaves unchanged"
            ))?;
        }
        None => print("quantisation: none")?,
    }
    for (layout, &count) in &layouts {
        print(format_args!("layout: {layout}: {}", counted(count, "tensor")))?;
    }
    if let Some(cause) = refusal {
        print(format_args!("dequantize would refuse it: {cause}"))?;
        print(
            "the figures below are for the stored values of what it refuses, with no scales applied",
        )?;
    }
    print_tensors(&rows, args.tensors, model.folders.is_some())
}

/// The rows are in the order of the data, which is the only one that a stream allows.
fn measure_all<'a>(
    model: &'a Model,
    survey: &Survey,
    found: &Roles,
    quiet: bool,
) -> Result<Vec<InspectRow<'a>>> {
    let floats = model.own_tensors().iter().filter(|tensor| tensor.storage.dtype().is_some());
    let parts = found.weights.iter().flat_map(|weight| weight.parts());
    let read = floats.chain(parts.map(|part| &model.tensors[part]));
    let bar = progress(read.map(|tensor| tensor.bytes.len).sum(), quiet)?;
    let advance = |bytes| bar.inc(bytes);
    let reader = &mut Reader::new(model).with_progress(&advance);
    let mut tensors = Vec::from_iter(model.own_tensors().iter().enumerate());
    tensors.sort_by_key(|(_, tensor)| tensor.as_stored().bytes.position());
    let mut inspector = Inspector::new();
    let rows = tensors.into_iter().map(|(index, tensor)| {
        let (role, mut bytes) = (found.roles[index], tensor.bytes.len.unwrap_or(0));
        let (mut stored, mut in_f16, mut dequantized) = (None, None, None);
        let weight = match role {
            Role::Codes(weight) | Role::Companion(weight) => Some(&found.weights[weight]),
            _ => None,
        };
        let is_power =
            |weight: &Weight| weight.scale == index && weight.scale_type == ScaleType::E8M0;
        // Packed codes may be labelled as wide floats, and are none.
        let is_packed =
            |weight: &Weight| weight.codes == index && weight.code.values_in_a_byte() > 1;
        if let Storage::Float(format) = tensor.storage
            && !weight.is_some_and(is_packed)
        {
            let (read, measures) = inspector.floats(tensor, format, reader)?;
            (bytes, (stored, in_f16)) = (read, Some(measures).unzip());
        } else if is_e8m0(&tensor.storage) || weight.is_some_and(is_power) {
            stored = Some(inspector.powers(tensor, reader)?);
        }
        if let Role::Codes(weight) = role {
            (dequantized, in_f16) = Some(inspector.weight(&found.weights[weight], reader)?).unzip();
        }
        if tensor.has_blocks() {
            (bytes, dequantized) = (tensor.as_stored().bytes.len.unwrap_or(0), stored.take());
        }
        let flat = || vec![bytes / tensor.storage.width() as u64].into();
        Ok(InspectRow {
            file: &model.file_of(tensor).name,
            name: tensor.name.as_deref(),
            dtype: tensor.as_stored().storage.name(),
            shape: tensor.shape.as_deref().map_or_else(flat, Cow::from),
            bytes,
            quantized: survey.tensors[index],
            stored,
            in_f16,
            dequantized,
            seems_scaled: role == Role::Bare && stored.is_some_and(|values| values.reaches_largest),
        })
    });
    let rows = rows.collect::<Result<_>>()?;
    reader.close()?;
    model.check_whole()?;
    Ok(rows)
}

/// Those that have NaNs or infinities or that f16 would damage, or all.
fn print_tensors(rows: &[InspectRow<'_>], all: bool, name_files: bool) -> Result<()> {
    let counts = |row: &InspectRow<'_>| {
        let (values, in_f16) = (row.values(), row.in_f16);
        [
            values.map(|values| values.nan),
            in_f16.map(|in_f16| in_f16.f16_overflowed),
            in_f16.map(|in_f16| in_f16.f16_underflowed),
            values.map(|values| values.infinite),
        ]
    };
    let [nan, overflowed, underflowed, infinite] =
        [0, 1, 2, 3].map(|kind| rows.iter().filter(|row| counts(row)[kind] > Some(0)).count());
    let infinities =
        if infinite > 0 { format!(", and infinities in {infinite}") } else { String::new() };
    print(format_args!(
        "f16 would overflow values in {}, and flush values to zero in {underflowed}; NaNs are in {nan}{infinities}",
        counted(overflowed, "tensor"),
    ))?;
    let shown = rows.iter().filter(|row| all || counts(row).iter().any(|&count| count > Some(0)));
    if shown.clone().next().is_none() {
        return Ok(());
    }
    let columns = 3 + usize::from(infinite > 0);
    let cells = shown.map(|row| {
        let name = shorten(row.name.unwrap_or(row.file));
        let mut cells = vec![
            shorten(&row.dtype).into(),
            shorten(&format!("{:?}", row.shape)).into(),
            row.values().map_or("-".into(), |values| number(values.max_abs)),
        ];
        cells.extend(
            counts(row)[..columns]
                .iter()
                .map(|count| count.map_or("-".into(), |count| count.to_string())),
        );
        cells.push(if name_files { format!("{}: {name}", row.file) } else { name.into() });
        cells
    });
    let titles = ["NaN", "overflow", "flush", "infinite"];
    print_table(&[&["type", "shape", "max abs"], &titles[..columns], &["tensor"]].concat(), cells)
}
