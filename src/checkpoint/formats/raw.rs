//! Values with no header.

use anyhow::{Result, bail};

use super::signatures::recognise;
use crate::checkpoint::input::Input;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::cli::args::InputArgs;
use crate::{Endian, Format};

pub(super) fn read(input: &mut Input, args: &InputArgs) -> Result<Tensor> {
    if args.format.is_none()
        && let Some(what) = recognise(&input.peek()?)?
    {
        bail!("this is {what}. If it is raw data after all, say --format raw");
    }
    let endian = args.input_endian.unwrap_or(Endian::Little);
    let float = |dtype| Storage::Float(Format::new(dtype, endian));
    Ok(Tensor::whole(0, input.len(), args.from.map_or(Storage::Untyped, float)))
}
