//! Values with no header.

use crate::{Endian, Format};
use anyhow::{Result, bail};

use super::{refuse_other_format, refuse_stand_in};
use crate::cli::args::{ConvertArgs, SwapArgs, Usage};
use crate::cli::input::Input;
use crate::cli::pump::{Action, Plan};

pub(crate) fn convert(input: &mut Input, args: &ConvertArgs) -> Result<Plan> {
    let action = args.from.map(|from| Action::Convert {
        from: Format::new(from, args.input_endian.unwrap_or(Endian::Little)),
        to: Format::new(args.to, args.output_endian),
    });
    plan(input, action, "--from, the type of its values")
}

pub(crate) fn swap(input: &mut Input, args: &SwapArgs) -> Result<Plan> {
    let action = args.width.map(|width| Action::Swap { width: width.get() });
    plan(input, action, "--width, the bytes in each element")
}

fn plan(input: &mut Input, action: Option<Action>, needed: &str) -> Result<Plan> {
    // Looking into a stream could wait for ever.
    let start = if input.len().is_some() { input.peek()? } else { &[] };
    refuse_stand_in(start)?;
    let Some(action) = action else {
        let hint = refuse_other_format(start).err().filter(|_| !start.is_empty());
        let hint = hint.map_or(String::new(), |cause| format!(" (but it seems that {cause})"));
        bail!(Usage(format!("raw data needs {needed}{hint}")));
    };
    Plan::of_rest(Vec::new(), input, 0, action)
}
