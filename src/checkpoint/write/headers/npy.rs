//! The header of a .npy file after a step.

use anyhow::{Result, ensure};
use py_literal::Value;

use crate::checkpoint::formats::npy::{MAGIC, NpyHeader};
use crate::checkpoint::formats::npy_type;
use crate::checkpoint::write::recipe::{Action, Step};
use crate::{Dtype, Endian};

/// The type of the result, as a header spells it.
fn descr_after(header: &NpyHeader, action: Action<'_>) -> String {
    let flip = |endian| if endian == Endian::Big { Endian::Little } else { Endian::Big };
    let (endian, code) = match action {
        Action::Copy | Action::Dequantize { .. } | Action::Quantize { .. } => {
            (header.endian(), &*header.code)
        }
        Action::Swap { .. } => (header.endian().map(flip), &*header.code),
        Action::Convert { to, .. } => match to.dtype() {
            Dtype::F64 => (Some(to.endian()), "f8"),
            Dtype::F32 => (Some(to.endian()), "f4"),
            Dtype::F16 => (Some(to.endian()), "f2"),
            Dtype::Bf16 => (Some(to.endian()), "V2"),
            // For every 8-bit float, E5M2 too: NumPy cannot load the type that ml_dtypes writes for it.
            _ => (Some(Endian::Little), "V1"),
        },
    };
    format!("{}{code}", npy_type::order_mark(endian))
}

/// The new header of a plain array has version 1, which every reader knows.
pub(crate) fn after(header: &NpyHeader, step: Step<'_>) -> Result<Vec<u8>> {
    if let (Some(fields), Action::Swap { .. }) = (&header.fields, step.action) {
        return Ok(fields.swapped_header.clone());
    }
    let descr = descr_after(header, step.action);
    ensure!(
        descr != ">V2",
        "NumPy ignores the byte order of bf16, and would misread a big-endian file; keep it little-endian, or write raw data"
    );
    let fortran_order = if header.fortran_order { "True" } else { "False" };
    let extents = step.tensor.shape.iter().flatten();
    let shape = Value::Tuple(extents.map(|&extent| Value::Integer(extent.into())).collect());
    let dict =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    // With a newline at its end, and the data at a multiple of 64.
    let width = (10 + dict.len() + 1).next_multiple_of(64) - 11;
    let text = format!("{dict:width$}\n");
    Ok([MAGIC, &[1, 0], &u16::try_from(text.len())?.to_le_bytes(), text.as_bytes()].concat())
}
