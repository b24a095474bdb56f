//! Values with no header.

use anyhow::Result;

use super::Stated;
use super::signatures::recognise;
use crate::checkpoint::input::Handle;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::{Endian, Format};

pub(crate) fn read(input: &Handle<'_>, stated: Stated, insists: bool) -> Result<Tensor> {
    if !insists && let Some(error) = recognise(&input.peek()?, true)? {
        return Err(error);
    }
    let endian = stated.endian.unwrap_or(Endian::Little);
    let float = |dtype| Storage::Float(Format::new(dtype, endian));
    Ok(Tensor::whole(0, input.len(), stated.dtype.map_or(Storage::Untyped, float)))
}
