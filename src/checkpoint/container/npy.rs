//! NumPy's .npy: a magic string, a Python dict that describes one array, and its data.
//!
//! npyz's reader multiplies the shape unchecked, so the dict is parsed with the crate that it uses.

use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{Endianness, TypeChar, TypeStr};
use py_literal::Value;
use regex::Regex;

use super::npy_fields::{self, RecordType};
use super::{Stated, npy_type};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::input::Handle;
use crate::checkpoint::signatures::refuse_other_format;
use crate::checkpoint::source::{Form, Source, Store, Strides};
use crate::checkpoint::tensor::{ByteRange, IntegerType, Storage, Tensor, count_elements};
use crate::{Dtype, Endian, Format};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
pub(super) const HEADER_LIMIT: u64 = 1_000_000;
/// The most bytes in a header without its padding. NumPy's 64 dimensions need less than half.
const DICT_LIMIT: usize = 4096;

pub(crate) struct NpyHeader {
    pub(crate) descr: TypeStr,
    /// The type less its byte order.
    pub(crate) code: String,
    pub(crate) fortran_order: bool,
    /// Those of a structured array, whose type then counts as opaque bytes.
    pub(crate) fields: Option<RecordType>,
}

pub(super) fn read(
    input: &Handle<'_>,
    stated: &Stated,
    tensors: &mut Vec<Tensor>,
) -> Result<NpyHeader> {
    let (header, tensor) =
        parse(&input.peek()?, |offset, len| input.read_header(offset, len, HEADER_LIMIT), stated)?;
    input.expect_end(tensor.bytes.offset + tensor.bytes.len.unwrap_or(0))?;
    tensors.push(tensor);
    Ok(header)
}

/// `start` is the first bytes, and `text_at` gives a number of bytes from an offset.
pub(super) fn parse(
    start: &[u8],
    text_at: impl FnOnce(u64, u64) -> Result<Vec<u8>>,
    stated: &Stated,
) -> Result<(NpyHeader, Tensor)> {
    let (offset, len) = match start.strip_prefix(MAGIC) {
        Some(&[1, 0, a, b, ..]) => (10, u16::from_le_bytes([a, b]).into()),
        Some(&[2 | 3, 0, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]).into()),
        Some([] | [_] | [1..=3, 0, ..]) => bail!("truncated: the file ends before its header"),
        Some([major, minor, ..]) => {
            bail!("npy version {major}.{minor} is unknown; 1 to 3 are read")
        }
        None => {
            refuse_other_format(start).context("not a .npy file")?;
            bail!("this is not a .npy file: it does not start with \\x93NUMPY");
        }
    };
    let mut text = [&start[..offset as usize], &text_at(offset, len)?].concat();
    let fields = npy_fields::read(&text)?.map(|(fields, list)| {
        text.splice(list, format!("'|V{}'", fields.widths.iter().sum::<usize>()).bytes());
        fields
    });
    let (header, shape) =
        NpyHeader::parse(String::from_utf8_lossy(&text[offset as usize..]).trim(), fields)?;

    let item_size = header.descr.num_bytes().context("the type's size overflows")? as u64;
    let offset = offset + len;
    let end =
        count_elements(&shape).and_then(|count| count.checked_mul(item_size)?.checked_add(offset));
    let end = end.context("the shape overflows")?;
    let bytes = ByteRange { file: 0, offset, len: Some(end - offset) };
    let storage = header.storage(stated);
    Ok((header, Tensor { name: None, shape: Some(shape), storage, bytes, in_gguf: None }))
}

impl NpyHeader {
    fn parse(text: &str, fields: Option<RecordType>) -> Result<(Self, Box<[u64]>)> {
        // The parser's time and stack grow quickly with nesting, and a plain array needs none.
        let simple = text.len() <= DICT_LIMIT && text.matches(['{', '(', '[']).count() <= 3;
        ensure!(simple, "the header is too long or too deeply nested for a plain array");
        // Python 2 wrote a long integer as 3L.
        let text = regex!(r"(\d)L\b")?.replace_all(text, "$1");
        let dict: Value =
            text.parse().map_err(|_| anyhow!("the header is not a Python literal"))?;
        let field = |key: &str| {
            let mut pairs = dict.as_dict().into_iter().flatten();
            let pair = pairs.rfind(|(name, _)| name.as_string().is_some_and(|name| name == key));
            pair.map(|(_, value)| value).with_context(|| format!("the header lacks '{key}'"))
        };

        let descr = field("descr")?.as_string().context("the header's 'descr' is not a string")?;
        let (descr, code) = npy_type::parse(descr)?;
        let extent = |value: &Value| value.as_integer().and_then(|n| u64::try_from(n).ok());
        let shape =
            field("shape")?.as_tuple().and_then(|extents| extents.iter().map(extent).collect());
        let fortran_order =
            field("fortran_order")?.as_boolean().context("'fortran_order' is not True or False")?;
        Ok((
            Self { descr, code: code.into(), fortran_order, fields },
            shape.context("the shape overflows, or is not a tuple of counts")?,
        ))
    }

    pub(crate) fn endian(&self) -> Option<Endian> {
        match self.descr.endianness() {
            Endianness::Little => Some(Endian::Little),
            Endianness::Big => Some(Endian::Big),
            Endianness::Irrelevant => None,
        }
    }

    fn storage(&self, stated: &Stated) -> Storage {
        let endian = self.endian().or(stated.endian).unwrap_or(Endian::Little);
        let float = |dtype| Storage::Float(Format::new(dtype, endian));
        match (self.descr.type_char(), self.descr.size_field() as usize) {
            (TypeChar::Float, 2) => float(Dtype::F16),
            (TypeChar::Float, 4) => float(Dtype::F32),
            (TypeChar::Float, 8) => float(Dtype::F64),
            _ if self.code == npy_type::E5M2 => float(Dtype::F8E5M2),
            (TypeChar::RawData, size @ (1 | 2)) => {
                let fits = |dtype: &Dtype| dtype.size() == size && *dtype != Dtype::F16;
                stated.dtype.filter(fits).map_or(Storage::Untyped, float)
            }
            (kind @ (TypeChar::Int | TypeChar::Uint), size) => {
                Storage::Integer(IntegerType { signed: kind == TypeChar::Int, size, endian })
            }
            (TypeChar::Bool, _) => Storage::Opaque("BOOL".into()),
            _ => Storage::Opaque(self.written_type().into()),
        }
    }

    /// The type that safetensors has for the array, and the way to its bytes. `tensor` lies in the `store`.
    pub(crate) fn as_in_safetensors(
        &self,
        tensor: &Tensor,
        store: Store,
    ) -> Result<(Storage, usize, Source)> {
        let (descr, width) = (self.written_type(), self.descr.size_field() as usize);
        let (storage, endian) = match tensor.storage {
            Storage::Float(format) => {
                (Storage::Float(Format::new(format.dtype(), Endian::Little)), Some(format.endian()))
            }
            Storage::Integer(integer) => {
                (Storage::Integer(IntegerType { endian: Endian::Little, ..integer }), self.endian())
            }
            Storage::Untyped if self.fields.is_none() => {
                bail!(Kind::UnknownType.because(format!("its type '{descr}' is any bytes")))
            }
            _ if self.code == "b1" => (tensor.storage.clone(), None),
            _ if self.code == "c8" => (Storage::Opaque("C64".into()), self.endian()),
            _ => bail!("safetensors has no type for '{descr}'"),
        };
        let shape = tensor.extents();
        let steps = shape
            .iter()
            .scan(1u64, |step, &extent| Some(std::mem::replace(step, step.saturating_mul(extent))));
        let strides =
            Strides::new(shape, &Vec::from_iter(steps), width).filter(|_| self.fortran_order);
        let field = if self.code == "c8" { width / 2 } else { width };
        let swap = (endian == Some(Endian::Big) && width > 1).then(|| [field].into());
        let form = strides.map_or(Form::Contiguous, Form::Strided);
        Ok((storage, width, Source { store, first: tensor.bytes.offset, form, swap }))
    }

    pub(crate) fn written_type(&self) -> String {
        format!("{}{}", npy_type::order_mark(self.endian()), self.code)
    }
}
