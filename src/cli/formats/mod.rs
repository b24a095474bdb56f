//! The file formats. Each reads and checks a header, and returns a plan for the pump.

pub(crate) mod folder;
pub(crate) mod npy;
pub(crate) mod raw;
pub(crate) mod safetensors;

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::cli::args::{Paths, Usage};
use crate::cli::input::{self, Input, is_standard_stream};
use crate::cli::output::Output;
use crate::cli::pump::{Plan, Pump};
use crate::cli::summary::Summary;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Safetensors,
    Npy,
    Raw,
    Folder,
}

impl Kind {
    fn by_extension(path: &Path) -> Self {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("safetensors") => Self::Safetensors,
            Some(extension) if extension.eq_ignore_ascii_case("npy") => Self::Npy,
            _ => Self::Raw,
        }
    }

    pub(crate) fn of_input(path: &Path) -> Self {
        if path.is_dir() && !is_standard_stream(path) {
            Self::Folder
        } else {
            Self::by_extension(path)
        }
    }

    /// Refuses an OUT whose name promises another format.
    pub(crate) fn check_output(self, paths: &Paths) -> Result<()> {
        let output = Self::by_extension(&paths.output);
        let fits = match self {
            Self::Folder => output == Self::Raw && !is_standard_stream(&paths.output),
            file => file == output,
        };
        if !fits {
            let (from, to) = (self.describe(), output.describe());
            bail!(Usage(format!(
                "IN is {from} but OUT names {to}; both must have the same format"
            )));
        }
        Ok(())
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Safetensors => "a .safetensors file",
            Self::Npy => "a .npy file",
            Self::Raw => "raw data",
            Self::Folder => "a folder",
        }
    }
}

/// Writes the one file that `plan` makes of IN. Nothing is in place until the output is committed.
pub(crate) fn rewrite_file<'a>(
    kind: Kind,
    paths: &'a Paths,
    converter: crate::Converter,
    plan: impl FnOnce(&mut Input) -> Result<Plan>,
) -> Result<(Output<'a>, Summary)> {
    let name = input::name(&paths.input);
    let mut input = Input::open(&paths.input).context(name.clone())?;
    let plan = plan(&mut input).context(name.clone())?;
    kind.check_output(paths)?;
    let (output, writer) = Output::file(paths)?;
    let mut pump = Pump::new(converter, input.len())?;
    pump.run(&name, plan, &mut input, writer)?;
    Ok((output, pump.finish()))
}

/// Refuses a file that is, beyond doubt, something that often stands in for weights.
fn refuse_stand_in(start: &[u8]) -> Result<()> {
    if start.starts_with(b"version https://git-lfs") {
        bail!("this is a Git LFS pointer, not the data; fetch the file with `git lfs pull`");
    }
    let torch_zip = start.starts_with(b"PK\x03\x04")
        && start.windows(8).take(256).any(|name| name == b"data.pkl");
    if torch_zip || start.starts_with(b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46") {
        bail!("this is a PyTorch pickle; save the weights as safetensors first");
    }
    Ok(())
}

/// Names what a file is instead, if it can. For a start that is already known to be wrong.
fn refuse_other_format(start: &[u8]) -> Result<()> {
    refuse_stand_in(start)?;
    match start {
        [] => bail!("the file is empty"),
        [0x80, 2..=5, ..] => {
            bail!("this is a Python pickle; save the data as safetensors or .npy first")
        }
        [b'P', b'K', 3, 4, ..] => {
            bail!("this is a zip archive, such as a PyTorch pickle or an .npz file")
        }
        _ => Ok(()),
    }
}

fn count_elements(shape: &[u64]) -> Option<u64> {
    shape.iter().try_fold(1u64, |count, &extent| count.checked_mul(extent))
}

/// Checks that a file holds exactly the data that its header describes.
fn check_data_len(described: u64, present: u64) -> Result<()> {
    if described > present {
        bail!(
            "truncated: the header describes {described} bytes of data, but the file has {present}"
        );
    }
    if described < present {
        bail!("{} bytes follow the data that the header describes", present - described);
    }
    Ok(())
}

/// Reads the `len` bytes of a header that starts at `offset`, if it is within `limit` and the file.
fn read_header(input: &mut Input, offset: u64, len: u64, limit: u64) -> Result<Vec<u8>> {
    let file_len = input.len().context("this format is read only from a regular file")?;
    if len > limit {
        bail!("the header claims {len} bytes, over the limit of {} MB", limit / 1_000_000);
    }
    if offset + len > file_len {
        bail!("truncated: the header ends at byte {}, but the file has {file_len}", offset + len);
    }
    let mut header = Vec::new();
    input.seek(offset)?;
    input.read_block(&mut header, len)?;
    Ok(header)
}
