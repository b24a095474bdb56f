//! The header of a .npy file after a step.

use anyhow::{Result, bail, ensure};
use py_literal::Value;

use crate::checkpoint::container::npy::{MAGIC, NpyHeader};
use crate::checkpoint::container::npy_type;
use crate::checkpoint::tensor::{IntegerType, Storage};
use crate::checkpoint::write::recipe::{Action, Step};
use crate::{Dtype, Endian};

/// A type as a header spells it.
fn descr_of(storage: &Storage) -> Result<String> {
    let (endian, code) = match *storage {
        Storage::Float(format) => match format.dtype() {
            Dtype::F64 | Dtype::F32 | Dtype::F16 => {
                (Some(format.endian()), format!("f{}", format.dtype().size()))
            }
            Dtype::Bf16 => (Some(format.endian()), "V2".into()),
            // For every 8-bit float, E5M2 too: NumPy cannot load the type that ml_dtypes writes for it.
            _ => (Some(Endian::Little), "V1".into()),
        },
        Storage::Integer(IntegerType { signed, size, endian }) => {
            (Some(endian).filter(|_| size > 1), format!("{}{size}", if signed { 'i' } else { 'u' }))
        }
        Storage::Opaque(ref name) if **name == *"BOOL" => (None, "b1".into()),
        Storage::Opaque(ref name) if **name == *"C64" => (Some(Endian::Little), "c8".into()),
        _ => bail!("NumPy has no type for {}", storage.name()),
    };
    Ok(format!("{}{code}", npy_type::order_mark(endian)))
}

/// `old` is there if the tensor comes from a .npy file. The new header of a plain array has version 1, which
/// every reader knows.
pub(crate) fn after(old: Option<&NpyHeader>, step: Step<'_>) -> Result<Vec<u8>> {
    let flip = |endian| if endian == Endian::Big { Endian::Little } else { Endian::Big };
    let descr = match (old, step.action) {
        (Some(NpyHeader { fields: Some(fields), .. }), Action::Swap { .. }) => {
            return Ok(fields.swapped_header.clone());
        }
        (Some(old), Action::Swap { .. }) => {
            format!("{}{}", npy_type::order_mark(old.endian().map(flip)), old.code)
        }
        (Some(old), Action::Copy) => old.written_type(),
        _ => descr_of(&step.storage())?,
    };
    ensure!(
        descr != ">V2",
        "NumPy ignores the byte order of bf16, and would misread a big-endian file; keep it little-endian, or write raw data"
    );
    let fortran_order = if old.is_some_and(|old| old.fortran_order) { "True" } else { "False" };
    let extents = step.result().shape.iter().flatten();
    let shape = Value::Tuple(extents.map(|&extent| Value::Integer(extent.into())).collect());
    let dict =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    // With a newline at its end, and the data at a multiple of 64.
    let width = (10 + dict.len() + 1).next_multiple_of(64) - 11;
    let text = format!("{dict:width$}\n");
    Ok([MAGIC, &[1, 0], &u16::try_from(text.len())?.to_le_bytes(), text.as_bytes()].concat())
}
