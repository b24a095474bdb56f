//! `lanecast convert`.

use crate::{Dtype, Endian};
use anyhow::{Result, bail};
use serde::Serialize;

use crate::cli::args::{ConvertArgs, Usage, dtype_name};
use crate::cli::formats::safetensors::{self, Keep};
use crate::cli::formats::{Kind, folder, npy, raw, rewrite_file};
use crate::cli::input::is_standard_stream;
use crate::cli::summary::Summary;
use crate::cli::terminal::{note, print};

/// The serialised names are promised to scripts: never change one.
#[derive(Serialize)]
struct Json<'a> {
    input: &'a str,
    output: &'a str,
    to: &'a str,
    backend: &'a str,
    written: bool,
    #[serde(flatten)]
    summary: &'a Summary,
    warnings: &'a [String],
}

pub(crate) fn run(args: &ConvertArgs) -> Result<()> {
    let (paths, kind) = (&args.paths, Kind::of_input(&args.paths.input));
    check_usage(args, kind)?;
    let mut keep = Keep::new(&args.keep)?;
    let (output, mut summary) = match kind {
        Kind::Folder => folder::convert(args, &mut keep)?,
        _ => rewrite_file(kind, paths, args.converter(), |input| match kind {
            Kind::Safetensors => safetensors::convert(input, args.to, &mut keep),
            Kind::Npy => npy::convert(input, args),
            _ => raw::convert(input, args),
        })?,
    };

    let overflow = (summary.total.overflowed > 0)
        .then(|| overflow_advice(args, kind, summary.total.overflowed));
    let written = !args.strict || overflow.is_none();
    if written {
        output.commit()?;
    }
    summary.stop_clock();

    let mut warnings: Vec<String> =
        keep.unmatched().map(|glob| format!("--keep '{glob}' matches no tensor")).collect();
    if written {
        warnings.extend(overflow.clone());
        summary.print_sizes();
    }
    summary.print_losses(args.to, kind == Kind::Folder);
    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    if args.json {
        print(serde_json::to_string(&Json {
            input: &paths.input.to_string_lossy(),
            output: &paths.output.to_string_lossy(),
            to: dtype_name(args.to),
            backend: args.backend().name(),
            written,
            summary: &summary,
            warnings: &warnings,
        })?)?;
    }
    match overflow {
        Some(advice) if !written => bail!("nothing was written, because of --strict: {advice}"),
        _ => Ok(()),
    }
}

fn check_usage(args: &ConvertArgs, kind: Kind) -> Result<()> {
    let to_stdout = is_standard_stream(&args.paths.output);
    let tensors = matches!(kind, Kind::Safetensors | Kind::Folder);
    let big_endian = args.input_endian == Some(Endian::Big) || args.output_endian == Endian::Big;
    let conflicts = [
        (
            to_stdout && args.strict,
            "--strict does not go with - as OUT: what was sent cannot be taken back",
        ),
        (to_stdout && args.json, "--json does not go with - as OUT: both need standard output"),
        (
            tensors && args.from.is_some(),
            "--from does not go with safetensors: its header names the types",
        ),
        (tensors && big_endian, "safetensors is always little-endian"),
    ];
    match conflicts.into_iter().find(|&(holds, _)| holds) {
        Some((_, message)) => bail!(Usage(message.into())),
        None => Ok(()),
    }
}

fn overflow_advice(args: &ConvertArgs, kind: Kind, count: u64) -> String {
    let saturate = if args.strict { "--saturate without --strict" } else { "--saturate" };
    let remedies = [
        (!args.saturate, saturate),
        (matches!(kind, Kind::Safetensors | Kind::Folder), "--keep for those tensors"),
        (
            true,
            if args.to == Dtype::F16 {
                "--to bf16, which has the range of f32"
            } else {
                "a wider type"
            },
        ),
    ];
    let remedies: Vec<&str> =
        remedies.into_iter().filter_map(|(fits, remedy)| fits.then_some(remedy)).collect();
    let values = if count == 1 { "value" } else { "values" };
    let outcome = if args.saturate { " and saturated" } else { "" };
    format!(
        "{count} {values} overflowed {}{outcome}; consider {}",
        dtype_name(args.to),
        remedies.join(", or ")
    )
}
