//! Values with no header.

use anyhow::Result;

use super::Stated;
use crate::checkpoint::input::Handle;
use crate::checkpoint::signatures::recognise;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::{Endian, Format};

/// Unless the user insists, a file that starts like a known format is refused.
pub(super) fn read(input: &Handle<'_>, stated: &Stated, tensors: &mut Vec<Tensor>) -> Result<()> {
    if stated.container.is_none()
        && let Some(error) = recognise(&input.peek()?, true)?
    {
        return Err(error);
    }
    let endian = stated.endian.unwrap_or(Endian::Little);
    let float = |dtype| Storage::Float(Format::new(dtype, endian));
    tensors.push(Tensor::whole(0, input.len(), stated.dtype.map_or(Storage::Untyped, float)));
    Ok(())
}
