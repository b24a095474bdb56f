//! The arguments that describe scaled blocks, and the shapes that follow from them.

use lanecast::{BlockEncoding, Code, Dtype, Endian, Format, GlobalScale, Piece, ScaleType};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::array::{Array, Axes};
use crate::dtypes::parse;
use crate::kinds::{FLOATS, Kind};
use crate::options::{count, refused};

const CODES: &str = "f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f4x2, i8, u8 or u4x2";
/// The codes that uint8 can hold, beside a table.
const IN_BYTES: [Code; 3] = [Code::F4x2, Code::U4x2, Code::U8];
const WHOLE_AXIS: u64 = u64::MAX;

pub(crate) fn of(
    code: Code,
    scale: ScaleType,
    block: [u64; 2],
    global_scale: Option<f32>,
) -> BlockEncoding {
    let encoding = BlockEncoding::new(code, scale, block);
    global_scale.map_or(encoding, |scale| encoding.with_global_scale(GlobalScale::Multiply(scale)))
}

pub(crate) fn parse_block(block: &Bound<'_, PyAny>) -> PyResult<[u64; 2]> {
    let message = || format!("block is {block:?}; it must be (rows, columns)");
    let len = block.len().map_err(|_| PyTypeError::new_err(message()))?;
    let extents: Option<[Bound<'_, PyAny>; 2]> = block.extract().ok().filter(|_| len == 2);
    let [rows, columns] = extents.ok_or_else(|| PyValueError::new_err(message()))?;
    let extent = |name, value: Bound<'_, PyAny>| match value.extract() {
        Ok(-1i64) => Ok(WHOLE_AXIS),
        _ => count(name, &value).map(|extent| extent as u64),
    };
    Ok([extent("block[0]", rows)?, extent("block[1]", columns)?])
}

fn in_bytes(name: &Bound<'_, PyAny>) -> Option<Code> {
    let name = name.cast::<PyString>().ok()?.to_string_lossy();
    IN_BYTES.into_iter().find(|code| code.name().eq_ignore_ascii_case(&name))
}

/// A dtype of uint8 could mean three codes, so it means none here.
fn code_in(kind: Kind) -> Option<Code> {
    match kind {
        Kind::Float(dtype) => Code::from_dtype(dtype),
        Kind::F4x2 => Some(Code::F4x2),
        Kind::I8 => Some(Code::I8),
        Kind::U8 | Kind::E8M0 => None,
    }
}

/// `quantize`'s `dtype`: the type of the array to return, and the codes in it.
pub(crate) fn parse_code(dtype: &Bound<'_, PyAny>) -> PyResult<(Kind, Code)> {
    match in_bytes(dtype) {
        Some(code) => Ok((Kind::U8, code)),
        None => parse(("dtype", dtype), CODES, |kind, _| {
            Some((if kind == Kind::F4x2 { Kind::U8 } else { kind }, code_in(kind)?))
        }),
    }
}

/// `quantize`'s `scale_dtype`.
pub(crate) fn parse_scale(dtype: Option<&Bound<'_, PyAny>>) -> PyResult<(Kind, ScaleType)> {
    let float = |dtype| (Kind::Float(dtype), ScaleType::Float(Format::new(dtype, Endian::NATIVE)));
    let Some(dtype) = dtype else { return Ok(float(Dtype::F32)) };
    parse(("scale_dtype", dtype), "native f32, f16 or bf16, f8e4m3, or e8m0", |kind, endian| {
        match kind {
            _ if endian != Endian::NATIVE => None,
            Kind::Float(dtype @ (Dtype::F32 | Dtype::F16 | Dtype::Bf16 | Dtype::F8E4M3)) => {
                Some(float(dtype))
            }
            Kind::E8M0 => Some((kind, ScaleType::E8M0)),
            Kind::Float(_) | Kind::F4x2 | Kind::I8 | Kind::U8 => None,
        }
    })
}

/// `dequantize`'s `code` and `high_first`.
pub(crate) fn parse_reading(
    code: Option<&Bound<'_, PyAny>>,
    high_first: bool,
) -> PyResult<Option<Code>> {
    let parse = |code: &Bound<'_, PyAny>| {
        let table = || {
            let mut values = [0.0; 16];
            code.len().ok().filter(|&len| len == values.len())?;
            for (index, value) in values.iter_mut().enumerate() {
                *value = code.get_item(index).ok()?.extract().ok()?;
            }
            Some(Code::Table { values, high_first })
        };
        in_bytes(code).or_else(table).ok_or_else(|| {
            PyValueError::new_err(format!(
                "code is {code:?}; it must be f4x2, u4x2, u8, or a table of 16 floats"
            ))
        })
    };
    let code = code.map(parse).transpose()?;
    if high_first && !matches!(code, Some(Code::Table { .. })) {
        return Err(PyValueError::new_err("high_first goes only with a table as code"));
    }
    Ok(code)
}

/// Scales of one byte mark uint8 codes as FP4, so unsigned integers cannot have them.
pub(crate) fn check_readable(code: Code, scale: ScaleType) -> PyResult<()> {
    if matches!(code, Code::U8 | Code::U4x2) && scale.size() == 1 {
        return Err(PyValueError::new_err(format!(
            "{} codes with scales of one byte would be read back as FP4; scale_dtype must be f32, f16 or bf16",
            code.name()
        )));
    }
    Ok(())
}

/// `named` is what `parse_reading` gave.
pub(crate) fn code_of(codes: &Array<'_>, named: Option<Code>, scale: ScaleType) -> PyResult<Code> {
    match (codes.kind, named) {
        (Some(Kind::U8), Some(named)) => Ok(named),
        (Some(Kind::U8), None) if scale.size() == 1 => Ok(Code::F4x2),
        (Some(Kind::U8), None) => Err(PyValueError::new_err(
            "codes is uint8, which can hold several kinds; say which with code=: f4x2, u4x2, u8 or a table",
        )),
        (Some(Kind::F4x2), Some(Code::F4x2)) => Ok(Code::F4x2),
        (_, Some(_)) => Err(codes.wrong_type("uint8, since code is given")),
        (kind, None) => {
            kind.and_then(code_in).ok_or_else(|| codes.wrong_type("an 8-bit float, int8 or uint8"))
        }
    }
}

pub(crate) fn has_zero_points(code: Code) -> bool {
    matches!(code, Code::I8 | Code::U8 | Code::U4x2)
}

pub(crate) fn scale_of(scales: &Array<'_>) -> PyResult<ScaleType> {
    match scales.kind {
        Some(Kind::Float(dtype)) => Ok(ScaleType::Float(Format::new(dtype, scales.endian))),
        Some(Kind::E8M0 | Kind::U8) => Ok(ScaleType::E8M0),
        Some(Kind::F4x2 | Kind::I8) | None => {
            Err(scales.wrong_type(format!("float8_e8m0fnu, uint8, {FLOATS}")))
        }
    }
}

/// The shapes of a stack of matrices in blocks.
pub(crate) struct Stack {
    /// The shape of the values, which has an axis or more.
    pub(crate) shape: Axes<usize>,
    block: [u64; 2],
    in_a_byte: usize,
}

impl Stack {
    /// `array` has `in_an_element` values in each element.
    pub(crate) fn new(
        array: &Array<'_>,
        in_an_element: usize,
        code: Code,
        block: [u64; 2],
    ) -> PyResult<Self> {
        let mut shape = array.shape.clone();
        let Some(columns) = shape.last_mut() else {
            let name = array.name;
            return Err(PyValueError::new_err(format!("{name} is a scalar; blocks need an axis")));
        };
        *columns *= in_an_element;
        Ok(Self { shape, block, in_a_byte: code.values_in_a_byte() })
    }

    pub(crate) fn piece(&self, encoding: BlockEncoding) -> PyResult<Piece> {
        Piece::new(encoding, &Axes::from_iter(self.shape.iter().map(|&extent| extent as u64)))
            .map_err(refused)
    }

    fn divided_by(&self, block: [u64; 2]) -> Axes<usize> {
        let mut shape = self.shape.clone();
        for (extent, by) in shape.iter_mut().rev().zip(block.into_iter().rev()) {
            *extent = (*extent as u64).div_ceil(by) as usize;
        }
        shape
    }

    pub(crate) fn code_shape(&self) -> Axes<usize> {
        self.divided_by([1, self.in_a_byte as u64])
    }

    pub(crate) fn scale_shape(&self) -> Axes<usize> {
        self.divided_by(self.block)
    }

    pub(crate) fn check_one_for_each_block(&self, array: &Array<'_>) -> PyResult<()> {
        let expected = self.scale_shape();
        if array.shape == expected || expected.iter().chain(&array.shape).all(|&extent| extent == 1)
        {
            return Ok(());
        }
        let (name, shape) = (array.name, &array.shape);
        Err(PyValueError::new_err(format!(
            "{name} has the shape {shape:?}, but these blocks need {expected:?}"
        )))
    }
}
