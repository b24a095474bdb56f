//! `lanecast swap`.

use crate::Converter;
use anyhow::{Result, bail};

use crate::cli::args::SwapArgs;
use crate::cli::formats::{Kind, npy, raw, rewrite_file};

pub(crate) fn run(args: &SwapArgs) -> Result<()> {
    let kind = Kind::of_input(&args.paths.input);
    let (output, mut summary) =
        rewrite_file(kind, &args.paths, Converter::new(), |input| match kind {
            Kind::Safetensors => {
                bail!("safetensors is always little-endian, so no reader could use a swapped file")
            }
            Kind::Npy => npy::swap(input, args),
            Kind::Raw | Kind::Folder => raw::swap(input, args),
        })?;
    output.commit()?;
    summary.stop_clock();
    summary.print_sizes();
    Ok(())
}
