//! `lanecast swap`.

use anyhow::{Result, ensure};

use crate::Converter;
use crate::checkpoint::formats::{Model, Quantization, check_output_name, is_folder};
use crate::checkpoint::write::output::Output;
use crate::checkpoint::write::pump;
use crate::checkpoint::write::recipe;
use crate::cli::args::SwapArgs;
use crate::cli::terminal::warn;
use crate::cli::warnings;

pub(crate) fn run(args: &SwapArgs) -> Result<()> {
    let input = args.input();
    ensure!(
        !is_folder(&input.path),
        "{}: is a folder, where a file is needed",
        input.path.display()
    );
    let (model, inputs) = Model::read(&input)?;
    let recipe = recipe::swap::recipe(&model, args.width)?;
    let plan = model.plan(&recipe, |_| Quantization::Keep)?;
    check_output_name(&input, &args.output.path)?;

    let output = Output::start(&args.output, None, false)?;
    warn(warnings::big_endian_bf16(&model, &recipe).as_slice());
    let mut summary =
        pump::run(&model, &plan, inputs, &output, Converter::new(), args.output.quiet)?;
    output.commit()?;
    summary.sizes.stop_clock();
    if !args.output.quiet {
        summary.sizes.print(false);
    }
    Ok(())
}
