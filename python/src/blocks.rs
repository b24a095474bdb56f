//! `quantize` and `dequantize`, a stripe of rows at a time.
#![expect(unsafe_code, reason = "writes to the destinations, once they are checked")]

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut, try_cast_slice, try_cast_slice_mut};
use lanecast::{
    Bf16, BlockCode, BlockScale, Blocks, Converter, Dtype, E8M0, Endian, Error, F16, Format,
    Report, ScaleRule,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::array::Array;
use crate::kinds::{FLOATS, Kind, SINGLES, parse, parse_float};
use crate::options::{count, one_of, refused};
use crate::running::{LONGEST_STEP, Watch, run};
use crate::walk::{Walk, cut};

/// Values in a stripe, unless a row has more.
const STRIPE: usize = 128 << 10;
const CODES: &str = "f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz or f4x2";
const RULES: &[(&str, ScaleRule)] = &[("ocp", ScaleRule::Ocp), ("round-up", ScaleRule::RoundUp)];

/// Evaluates to `Some` of `$value`, with `$code` as the type of such codes, or to `None`.
macro_rules! with_code {
    ($kind:expr, $code:ident => $value:expr) => {
        with_code!($kind, $code => $value; F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz)
    };
    ($kind:expr, $code:ident => $value:expr; $($small:ident)*) => {
        match $kind {
            $(Kind::Float(Dtype::$small) => Some({ type $code = lanecast::$small; $value }),)*
            Kind::F4x2 => Some({ type $code = lanecast::F4x2; $value }),
            _ => None,
        }
    };
}

/// A stack of matrices in blocks.
struct Stack {
    /// Of the values.
    shape: Vec<usize>,
    matrix: [usize; 2],
    block: [usize; 2],
    /// Values in a byte of the codes.
    packing: usize,
    rule: ScaleRule,
}

/// Some rows of one matrix, as indices in C order.
struct Stripe {
    values: Range<usize>,
    codes: Range<usize>,
    scales: Range<usize>,
    blocks: Blocks,
}

fn parse_block(block: &Bound<'_, PyAny>) -> PyResult<[usize; 2]> {
    let message = || format!("block is {block:?}; it must be (rows, columns)");
    let len = block.len().map_err(|_| PyTypeError::new_err(message()))?;
    let extents: Option<[Bound<'_, PyAny>; 2]> = block.extract().ok().filter(|_| len == 2);
    let [rows, columns] = extents.ok_or_else(|| PyValueError::new_err(message()))?;
    Ok([count("block[0]", &rows)?, count("block[1]", &columns)?])
}

impl Stack {
    /// `array` has `in_an_element` values in each element.
    fn new(
        array: &Array<'_>,
        in_an_element: usize,
        block: [usize; 2],
        code: Kind,
    ) -> PyResult<Self> {
        let mut shape = array.shape.clone();
        let Some(matrix) = shape.last_chunk_mut::<2>() else {
            return Err(PyValueError::new_err(format!(
                "{} has the shape {shape:?}; blocks need two axes",
                array.name
            )));
        };
        matrix[1] *= in_an_element;
        let (matrix, packing) = (*matrix, if code == Kind::F4x2 { 2 } else { 1 });
        if matrix[1] % packing + block[1] % packing != 0 {
            let (columns, width) = (matrix[1], block[1]);
            let cause = format!(
                "a row has {columns} values and a block {width}; for f4x2 both must be even"
            );
            return Err(PyValueError::new_err(cause));
        }
        Ok(Self { shape, matrix, block, packing, rule: ScaleRule::Ocp })
    }

    fn with_matrix(&self, matrix: [usize; 2]) -> Vec<usize> {
        [&self.shape[..self.shape.len() - 2], &matrix].concat()
    }

    fn scale_matrix(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.matrix[axis].div_ceil(self.block[axis]))
    }

    fn blocks(&self, rows: usize) -> Result<Blocks, Error> {
        Ok(Blocks::new([rows, self.matrix[1]], self.block)?.with_scale_rule(self.rule))
    }

    fn stripe_rows(&self) -> usize {
        (STRIPE / self.matrix[1].max(1)).max(1)
    }

    /// Each has whole blocks, or else lies within one row of blocks if it `may_split` them.
    fn stripes(
        &self,
        count: usize,
        may_split: bool,
    ) -> impl Iterator<Item = Result<Stripe, Error>> {
        let ([rows, columns], [scale_rows, scale_columns]) = (self.matrix, self.scale_matrix());
        let (height, wanted) = (self.block[0], self.stripe_rows());
        let whole = (wanted / height).max(1) * height;
        let parts = move || {
            cut(0..rows, whole)
                .flat_map(move |part| cut(part, if may_split { wanted } else { whole }))
        };
        let matrices = 0..count.checked_div(rows * columns).unwrap_or(0);
        matrices.flat_map(move |matrix| parts().map(move |part| (matrix, part))).map(
            move |(matrix, part)| {
                let values =
                    (matrix * rows + part.start) * columns..(matrix * rows + part.end) * columns;
                let scale_row = |row: usize| (matrix * scale_rows + row) * scale_columns;
                Ok(Stripe {
                    codes: values.start / self.packing..values.end / self.packing,
                    values,
                    scales: scale_row(part.start / height)..scale_row(part.end.div_ceil(height)),
                    blocks: self.blocks(part.len())?,
                })
            },
        )
    }
}

fn to_singles<'a>(
    bytes: &[u8],
    from: Format,
    singles: &'a mut Vec<f32>,
) -> Result<&'a [f32], Error> {
    singles.resize(bytes.len() / from.dtype().size(), 0.0);
    Converter::new()
        .convert_bytes(bytes, from, cast_slice_mut(singles), SINGLES)
        .map(|()| &singles[..])
}

/// The type, if the library can take values in this format as they lie.
fn native(format: Format) -> Option<Dtype> {
    (format.endian() == Endian::NATIVE).then_some(format.dtype())
}

/// A weight's values, and the buffers that they are read through.
struct Source<'a> {
    walk: &'a Walk<'a>,
    format: Format,
    read: Vec<u8>,
    singles: Vec<f32>,
    watch: &'a Watch,
}

impl Source<'_> {
    fn singles(&mut self, values: Range<usize>) -> PyResult<&[f32]> {
        self.watch.check()?;
        to_singles(self.walk.read(values, &mut self.read), self.format, &mut self.singles)
            .map_err(refused)
    }
}

type Quantize = fn(&mut Source<'_>, &Stack, &Stripe, [&mut [u8]; 2]) -> PyResult<()>;

/// `scales` is new memory, so it is aligned.
fn quantize_stripe<Q: BlockCode + Pod, C: BlockScale + Pod>(
    src: &mut Source<'_>,
    stack: &Stack,
    &Stripe { ref values, blocks, .. }: &Stripe,
    [codes, scales]: [&mut [u8]; 2],
) -> PyResult<()> {
    let (converter, codes, scales) =
        (Converter::new(), cast_slice_mut::<_, Q>(codes), cast_slice_mut::<_, C>(scales));
    if src.walk.is_contiguous() && values.len() <= LONGEST_STEP {
        let bytes = src.walk.read(values.clone(), &mut src.read);
        match (
            native(src.format),
            try_cast_slice(bytes),
            try_cast_slice(bytes),
            try_cast_slice(bytes),
        ) {
            (Some(Dtype::F32), Ok(src), ..) => {
                return converter
                    .quantize::<f32, Q, C>(src, blocks, codes, scales)
                    .map_err(refused);
            }
            (Some(Dtype::Bf16), _, Ok(src), _) => {
                return converter
                    .quantize::<Bf16, Q, C>(src, blocks, codes, scales)
                    .map_err(refused);
            }
            (Some(Dtype::F16), .., Ok(src)) => {
                return converter
                    .quantize::<F16, Q, C>(src, blocks, codes, scales)
                    .map_err(refused);
            }
            _ => {}
        }
    }
    let (columns, len) = (stack.matrix[1], stack.stripe_rows() * stack.matrix[1]);
    if values.len() <= len {
        return converter
            .quantize(src.singles(values.clone())?, blocks, codes, scales)
            .map_err(refused);
    }
    // One row of blocks that is too tall to buffer. The largest of each column have the same scales.
    let mut largest = vec![0u32; columns];
    for part in cut(values.clone(), len) {
        for row in src.singles(part)?.chunks(columns) {
            largest.iter_mut().zip(row).for_each(|(bits, x)| *bits = x.abs().to_bits().max(*bits));
        }
    }
    let first_row = &mut codes[..columns / stack.packing];
    stack
        .blocks(1)
        .and_then(|row| {
            converter.quantize::<f32, Q, C>(cast_slice(&largest), row, first_row, scales)
        })
        .map_err(refused)?;
    cut(values.clone(), len).zip(codes.chunks_mut(len / stack.packing)).try_for_each(
        |(part, codes)| {
            let blocks = stack.blocks(part.len() / columns).map_err(refused)?;
            converter
                .quantize_with_scales(src.singles(part)?, blocks, scales, codes)
                .map_err(refused)
        },
    )
}

/// Cuts the last two axes of `x` into blocks, chooses a scale for each, and returns (codes, scales).
///
/// A block that holds a NaN or an infinity gets a NaN scale. Blocks at the edges may be smaller.
///
/// dtype: "f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz" or "f4x2". The last gives uint8, with two
///     values in each, the first in the low four bits.
/// block: (rows, columns).
/// scale_dtype: "f32", or "e8m0" for powers of two as float8_e8m0fnu.
/// scale_rule: how "e8m0" scales are chosen: "ocp", which may clip, or "round-up".
#[pyfunction]
#[pyo3(signature = (x, dtype, block, *, scale_dtype=None, scale_rule="ocp"))]
#[pyo3(text_signature = "(x, dtype, block, *, scale_dtype='f32', scale_rule='ocp')")]
pub(crate) fn quantize<'py>(
    x: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    block: &Bound<'py, PyAny>,
    scale_dtype: Option<&Bound<'py, PyAny>>,
    scale_rule: &str,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    const SINGLE: Kind = Kind::Float(Dtype::F32);
    let block = parse_block(block)?;
    let scale = scale_dtype.map_or(Ok(SINGLE), |dtype| {
        parse(("scale_dtype", dtype), "native f32, or e8m0", |kind, endian| {
            (matches!(kind, SINGLE | Kind::E8M0) && endian == Endian::NATIVE).then_some(kind)
        })
    })?;
    let (code, quantize) = parse(("dtype", dtype), CODES, |kind, _| {
        let quantize: Quantize = with_code!(kind, Q => if scale == SINGLE { quantize_stripe::<Q, f32> } else { quantize_stripe::<Q, E8M0> })?;
        Some((kind, quantize))
    })?;
    let src = Array::new("x", x)?;
    let stack = Stack {
        rule: one_of("scale_rule", scale_rule, RULES)?,
        ..Stack::new(&src, 1, block, code)?
    };
    let allocate = |kind, matrix| {
        src.allocate(&src.dtype_for(kind, Endian::NATIVE)?, Some(&stack.with_matrix(matrix)))
    };
    let (from, count, [rows, columns]) = (src.format()?, src.count(), stack.matrix);
    let codes = allocate(
        if code == Kind::F4x2 { Kind::U8 } else { code },
        [rows, columns / stack.packing],
    )?;
    let scales = allocate(scale, stack.scale_matrix())?;

    [&src, &codes, &scales].into_iter().try_for_each(Array::check_memory)?;
    let [walk, code_writer, scale_writer] = &[&src, &codes, &scales].map(Walk::in_c_order);
    run(x.py(), [count, count.saturating_mul(src.width), 1], |_, watch| {
        let mut source =
            Source { walk, format: from, read: Vec::new(), singles: Vec::new(), watch };
        for stripe in stack.stripes(count, false) {
            let stripe = &stripe.map_err(refused)?;
            watch.check()?;
            // SAFETY: both arrays are new.
            unsafe {
                code_writer.write_bytes(stripe.codes.clone(), &mut Vec::new(), |codes| {
                    scale_writer.write_bytes(stripe.scales.clone(), &mut Vec::new(), |scales| {
                        quantize(&mut source, &stack, stripe, [codes, scales])
                    })
                })?;
            }
        }
        Ok(Report::default())
    })?;
    Ok((codes.object.clone(), scales.object.clone()))
}

type Dequantize =
    fn(&[u8], &[f32], Blocks, (&mut [u8], Format), &mut Vec<f32>) -> Result<(), Error>;

fn dequantize_stripe<Q: BlockCode + Pod>(
    codes: &[u8],
    scales: &[f32],
    blocks: Blocks,
    (dst, to): (&mut [u8], Format),
    singles: &mut Vec<f32>,
) -> Result<(), Error> {
    let (converter, codes) = (Converter::new(), cast_slice::<_, Q>(codes));
    if let (Some(Dtype::F32), Ok(dst)) = (native(to), try_cast_slice_mut::<_, f32>(dst)) {
        return converter.dequantize(codes, scales, blocks, dst);
    } else if let (Some(Dtype::Bf16), Ok(dst)) = (native(to), try_cast_slice_mut::<_, Bf16>(dst)) {
        return converter.dequantize(codes, scales, blocks, dst);
    }
    singles.resize(dst.len() / to.dtype().size(), 0.0);
    converter.dequantize(codes, scales, blocks, singles)?;
    converter.convert_bytes(cast_slice(singles), SINGLES, dst, to)
}

/// Multiplies each code by its block's scale in f32, and rounds the product to `dtype`.
///
/// codes: 8-bit floats, or uint8 with two FP4 values in each.
/// scales: floats, which are taken as f32, or float8_e8m0fnu. There is one for each block.
/// block: (rows, columns) over the last two axes, counted in values.
/// dtype, out: as for `convert`.
#[pyfunction]
#[pyo3(signature = (codes, scales, block, dtype, *, out=None))]
pub(crate) fn dequantize<'py>(
    codes: &Bound<'py, PyAny>,
    scales: &Bound<'py, PyAny>,
    block: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, block, wanted) = (block.py(), parse_block(block)?, parse_float(dtype)?);
    let (codes, scales) = (Array::new("codes", codes)?, Array::new("scales", scales)?);
    let code = codes.kind.map(|kind| if kind == Kind::U8 { Kind::F4x2 } else { kind });
    let dequantize =
        code.and_then(|code| with_code!(code, Q => dequantize_stripe::<Q> as Dequantize));
    let (code, dequantize) =
        code.zip(dequantize).ok_or_else(|| codes.wrong_type(format!("{CODES} as uint8")))?;
    let scale_format = scales.format().ok();
    if scale_format.is_none() && scales.kind != Some(Kind::E8M0) {
        return Err(scales.wrong_type(format!("float8_e8m0fnu, {FLOATS}")));
    }
    let stack = Stack::new(&codes, if code == Kind::F4x2 { 2 } else { 1 }, block, code)?;
    let expected = stack.with_matrix(stack.scale_matrix());
    if scales.shape != expected {
        let cause =
            format!("scales has the shape {:?}, but these blocks need {expected:?}", scales.shape);
        return Err(PyValueError::new_err(cause));
    }
    let dst = Array::destination(&[&codes, &scales], out, wanted, Some(&stack.shape))?;

    let (to, count) = (dst.format()?, dst.count());
    [&codes, &scales, &dst].into_iter().try_for_each(Array::check_memory)?;
    let [code_reader, scale_reader, writer] = [&codes, &scales, &dst].map(Walk::in_c_order);
    run(py, [count, count.saturating_mul(dst.width), 1], |_, watch| {
        let ([mut read_codes, mut read_scales, mut written], [mut factors, mut singles]): (
            [Vec<u8>; 3],
            [Vec<f32>; 2],
        ) = Default::default();
        for stripe in stack.stripes(count, true) {
            let Stripe { values, codes, scales, blocks } = stripe.map_err(refused)?;
            watch.check()?;
            let (codes, scales) = (
                code_reader.read(codes, &mut read_codes),
                scale_reader.read(scales, &mut read_scales),
            );
            if let Some(format) = scale_format {
                to_singles(scales, format, &mut factors).map_err(refused)?;
            } else {
                factors.clear();
                factors.extend(E8M0::slice_from_bits(scales).iter().map(|scale| scale.to_f32()));
            }
            // SAFETY: `dst` is checked.
            unsafe {
                writer
                    .write_bytes(values, &mut written, |dst| {
                        dequantize(codes, &factors, blocks, (dst, to), &mut singles)
                    })
                    .map_err(refused)?;
            }
        }
        Ok(Report::default())
    })?;
    Ok(dst.object.clone())
}
