//! The description of a quantised tensor. Like the other types, it may never change.
#![expect(non_camel_case_types, reason = "they are the names in C")]

use std::ops::Range;

use lanecast::{BlockEncoding, Code, GlobalScale, Piece, ScaleRule, ScaleType};

use crate::call::{Checked, Span};
use crate::types::*;

/// As an extent of a block, all the rows or all the columns of a matrix.
pub const LANECAST_WHOLE_AXIS: u64 = 0xFFFF_FFFF_FFFF_FFFF;

/// How the scale of a block is chosen.
pub type lanecast_scale_rule = u32;
/// A block's scale comes from its largest magnitude. For `LANECAST_E8M0`, that is the rule of the OCP's MX formats.
pub const LANECAST_SCALE_RULE_MAX: lanecast_scale_rule = 0;
/// The same, but a `LANECAST_E8M0` is rounded up, so that no value is clamped.
pub const LANECAST_SCALE_RULE_ROUND_UP: lanecast_scale_rule = 1;
/// The one of a few with the least error. It takes integer and FP4 codes, in blocks of one row and at
/// most 256 values.
pub const LANECAST_SCALE_RULE_SEARCH: lanecast_scale_rule = 2;

/// What a global scale does to the scale of each block.
pub type lanecast_global_operation = u32;
/// There is no global scale.
pub const LANECAST_GLOBAL_NONE: lanecast_global_operation = 0;
/// Each scale is multiplied by the global scale, as in ModelOpt's NVFP4.
pub const LANECAST_GLOBAL_MULTIPLY: lanecast_global_operation = 1;
/// Each scale is divided by the global scale, as in compressed-tensors' NVFP4.
pub const LANECAST_GLOBAL_DIVIDE: lanecast_global_operation = 2;

/// A stack of matrices whose values are codes times the scales of their blocks. Codes and scales are in
/// row-major order, and blocks at the edges may be smaller. Start with `= {0}` in C, or `{}` in C++.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct lanecast_blocks {
    /// How many matrices there are. 0 counts as 1.
    pub matrices: u64,
    /// The rows of each matrix.
    pub rows: u64,
    /// The values in each row.
    pub columns: u64,
    /// The rows that share a scale, or `LANECAST_WHOLE_AXIS`.
    pub block_rows: u64,
    /// The columns that share a scale, or `LANECAST_WHOLE_AXIS`.
    pub block_columns: u64,
    /// An 8-bit float type, or one of the types from `LANECAST_F4X2` to `LANECAST_U8`.
    pub code: lanecast_dtype,
    /// A float type, or `LANECAST_E8M0`.
    pub scale: lanecast_dtype,
    /// The byte order of the scales.
    pub scale_endian: lanecast_endian,
    /// A `LANECAST_SCALE_RULE_` value.
    pub scale_rule: lanecast_scale_rule,
    /// A `LANECAST_GLOBAL_` value.
    pub global_operation: lanecast_global_operation,
    /// A second scale for the whole tensor, if there is such an operation.
    pub global_scale: f32,
    /// What each code stands for, if `code` is `LANECAST_TABLE`.
    pub table: [f32; 16],
    /// For `LANECAST_TABLE`: if not 0, the first code of a byte is in its high four bits, as in bitsandbytes.
    pub high_first: u32,
    /// The caller must set this space to zero.
    pub reserved: [u32; 15],
}

/// Where the codes and the scales of some values lie among those of their tensor.
#[repr(C)]
pub struct lanecast_location {
    /// The index of the first byte of codes.
    pub first_code_byte: u64,
    /// How many bytes of codes there are.
    pub code_bytes: u64,
    /// The index of the first scale, and of the first zero point.
    pub first_scale: u64,
    /// How many scales there are, and as many zero points.
    pub scales: u64,
    /// The library sets this space to zero.
    pub reserved: [u64; 4],
}

/// Some values of a tensor that has been checked.
pub(crate) struct Selection {
    pub(crate) encoding: BlockEncoding,
    pub(crate) piece: Piece,
    pub(crate) scale_size: usize,
}

impl Selection {
    /// # Safety
    /// `blocks` is null, or points to such a struct.
    #[inline(always)]
    pub(crate) unsafe fn new(
        blocks: *const lanecast_blocks,
        first: u64,
        count: usize,
    ) -> Checked<Self> {
        if blocks.is_null() {
            return Err(LANECAST_ERROR_NULL);
        }
        // SAFETY: as the caller promises. Any bytes are such a struct.
        let blocks = unsafe { blocks.read_unaligned() };
        let (encoding, scale) = encoding(&blocks)?;
        let whole = Piece::new(encoding, &[blocks.matrices.max(1), blocks.rows, blocks.columns])
            .map_err(status)?;
        let end = first.checked_add(count as u64).ok_or(LANECAST_ERROR_RANGE)?;
        Ok(Self {
            encoding,
            piece: whole.part(first..end).map_err(status)?,
            scale_size: scale.size(),
        })
    }

    #[inline(always)]
    pub(crate) fn location(&self) -> lanecast_location {
        let [(first_code_byte, code_bytes), (first_scale, scales)] =
            [self.piece.codes(), self.piece.scales()]
                .map(|Range { start, end }| (start, end - start));
        lanecast_location { first_code_byte, code_bytes, first_scale, scales, reserved: [0; _] }
    }

    #[inline(always)]
    pub(crate) fn codes<T>(&self, start: *const T) -> Checked<Span> {
        Span::new(start, self.location().code_bytes, 1)
    }

    /// Something of `width` bytes for each block.
    #[inline(always)]
    pub(crate) fn for_blocks<T>(&self, start: *const T, width: usize) -> Checked<Span> {
        Span::new(start, self.location().scales, width)
    }
}

#[inline(always)]
fn encoding(blocks: &lanecast_blocks) -> Checked<(BlockEncoding, ScaleType)> {
    if !is_zero(&blocks.reserved) {
        return Err(LANECAST_ERROR_RESERVED);
    }
    let code = match blocks.code {
        LANECAST_F4X2 => Code::F4x2,
        LANECAST_U4X2 => Code::U4x2,
        LANECAST_TABLE => Code::Table { values: blocks.table, high_first: blocks.high_first != 0 },
        LANECAST_I8 => Code::I8,
        LANECAST_U8 => Code::U8,
        float => Code::from_dtype(dtype(float)?).ok_or(LANECAST_ERROR_DTYPE)?,
    };
    let scale = match (blocks.scale, endian(blocks.scale_endian)?) {
        (LANECAST_E8M0, _) => ScaleType::E8M0,
        (float, endian) => ScaleType::Float(format(float, endian)?),
    };
    let rule = match blocks.scale_rule {
        LANECAST_SCALE_RULE_MAX => ScaleRule::Ocp,
        LANECAST_SCALE_RULE_ROUND_UP => ScaleRule::RoundUp,
        LANECAST_SCALE_RULE_SEARCH => ScaleRule::Search,
        _ => return Err(LANECAST_ERROR_OPTION),
    };
    let plain = BlockEncoding::new(code, scale, [blocks.block_rows, blocks.block_columns])
        .with_scale_rule(rule);
    let encoding = match blocks.global_operation {
        LANECAST_GLOBAL_NONE => plain,
        LANECAST_GLOBAL_MULTIPLY => {
            plain.with_global_scale(GlobalScale::Multiply(blocks.global_scale))
        }
        LANECAST_GLOBAL_DIVIDE => plain.with_global_scale(GlobalScale::Divide(blocks.global_scale)),
        _ => return Err(LANECAST_ERROR_OPTION),
    };
    Ok((encoding, scale))
}
