//! NumPy's .npy: a magic string, a Python dict that describes one array, and its data.
//!
//! npyz's reader multiplies the shape unchecked, so the dict is parsed with the crate that it uses.

use crate::{Dtype, Endian, Format};
use anyhow::{Context, Result, anyhow, bail, ensure};
use npyz::{Endianness, TypeChar, TypeStr};
use py_literal::Value;
use regex::Regex;

use super::{check_data_len, count_elements, read_header, refuse_other_format};
use crate::cli::args::{ConvertArgs, SwapArgs, dtype_name};
use crate::cli::input::Input;
use crate::cli::pump::{Action, Plan};

const MAGIC: &[u8] = b"\x93NUMPY";
const HEADER_LIMIT: u64 = 1_000_000;
/// Without its padding. NumPy's 64 dimensions need less than half of this.
const DICT_LIMIT: usize = 4096;

struct Header {
    descr: TypeStr,
    /// The type as it was written, less its byte order.
    code: String,
    fortran_order: bool,
    shape: Vec<u64>,
    data_start: u64,
}

impl Header {
    fn read(input: &mut Input) -> Result<Self> {
        let start = input.peek()?;
        let (offset, len) = match start.strip_prefix(MAGIC) {
            Some(&[1, 0, a, b, ..]) => (10, u16::from_le_bytes([a, b]).into()),
            Some(&[2 | 3, 0, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
            Some([] | [_] | [1..=3, 0, ..]) => bail!("truncated: the file ends before its header"),
            Some([major, minor, ..]) => {
                bail!("npy version {major}.{minor} is unknown; 1 to 3 are read")
            }
            None => {
                refuse_other_format(start)?;
                bail!("this is not a .npy file: it does not start with \\x93NUMPY");
            }
        };
        let text = read_header(input, offset, len.into(), HEADER_LIMIT)?;
        let header = Self::parse(String::from_utf8_lossy(&text).trim(), offset + u64::from(len))?;

        let item_size = header.descr.num_bytes().context("the type's size overflows")? as u64;
        let described =
            count_elements(&header.shape).and_then(|count| count.checked_mul(item_size));
        let present = input.len().unwrap_or(header.data_start) - header.data_start;
        check_data_len(described.context("the shape overflows")?, present)?;
        Ok(header)
    }

    fn parse(text: &str, data_start: u64) -> Result<Self> {
        ensure!(
            !Regex::new(r#"['"]descr['"]\s*:\s*[\[({]"#)?.is_match(text),
            "this is a structured array; only arrays of plain numbers are supported"
        );
        // The parser's time and stack grow quickly with nesting, and a plain array needs none.
        let simple = text.len() <= DICT_LIMIT && text.matches(['{', '(', '[']).count() <= 3;
        ensure!(simple, "the header is too long or too deeply nested for a plain array");
        // Python 2 wrote a long integer as 3L.
        let text = Regex::new(r"(\d)L\b")?.replace_all(text, "$1");
        let dict: Value =
            text.parse().map_err(|_| anyhow!("the header is not a Python literal"))?;
        let field = |key: &str| {
            let mut pairs = dict.as_dict().into_iter().flatten();
            let pair = pairs.rfind(|(name, _)| name.as_string().is_some_and(|name| name == key));
            pair.map(|(_, value)| value).with_context(|| format!("the header lacks '{key}'"))
        };

        let descr = field("descr")?.as_string().context("the header's 'descr' is not a string")?;
        ensure!(
            !descr.trim_start_matches(['<', '>', '|']).starts_with('O'),
            "this is an object array, which is stored as a pickle; only plain numbers are supported"
        );
        // npyz lacks some units of time, such as 10ms, and the unit does not matter here.
        let plain = Regex::new(r"^(.[Mm]8)(\[[0-9A-Za-z]+\])?$")?.replace(descr, "${1}[s]");
        let extent = |value: &Value| value.as_integer().and_then(|n| u64::try_from(n).ok());
        let shape =
            field("shape")?.as_tuple().and_then(|extents| extents.iter().map(extent).collect());
        Ok(Self {
            descr: plain.parse().map_err(|_| anyhow!("the type '{descr}' is unknown"))?,
            code: descr.chars().skip(1).collect(),
            fortran_order: field("fortran_order")?
                .as_boolean()
                .context("'fortran_order' is not True or False")?,
            shape: shape.context("the shape overflows, or is not a tuple of counts")?,
            data_start,
        })
    }

    fn endian(&self) -> Option<Endian> {
        match self.descr.endianness() {
            Endianness::Little => Some(Endian::Little),
            Endianness::Big => Some(Endian::Big),
            Endianness::Irrelevant => None,
        }
    }

    /// The same array with another type, in version 1, which every reader knows.
    fn plan(
        &self,
        input: &Input,
        endian: Option<Endian>,
        code: &str,
        action: Action,
    ) -> Result<Plan> {
        let order = endian.map_or('|', |endian| if endian == Endian::Big { '>' } else { '<' });
        let fortran_order = if self.fortran_order { "True" } else { "False" };
        let shape =
            Value::Tuple(self.shape.iter().map(|&extent| Value::Integer(extent.into())).collect());
        let dict = format!(
            "{{'descr': '{order}{code}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}"
        );
        // With a newline at its end, and the data at a multiple of 64.
        let width = (10 + dict.len() + 1).next_multiple_of(64) - 11;
        let text = format!("{dict:width$}\n");
        let header =
            [MAGIC, &[1, 0], &u16::try_from(text.len())?.to_le_bytes(), text.as_bytes()].concat();
        Plan::of_rest(header, input, self.data_start, action)
    }
}

pub(crate) fn convert(input: &mut Input, args: &ConvertArgs) -> Result<Plan> {
    let header = Header::read(input)?;
    let descr = &header.descr;
    let from = match (descr.type_char(), descr.size_field(), args.from) {
        (TypeChar::Float, 2, _) => Dtype::F16,
        (TypeChar::Float, 4, _) => Dtype::F32,
        (TypeChar::Float, 8, _) => Dtype::F64,
        (TypeChar::RawData, 2, Some(Dtype::Bf16)) => Dtype::Bf16,
        (TypeChar::RawData, 2, _) => {
            bail!("its type '{descr}' is any two bytes; if they are bf16, say --from bf16")
        }
        _ => bail!("its type '{descr}' is not f64, f32, f16 or bf16"),
    };
    if let Some(claimed) = args.from.filter(|&claimed| claimed != from) {
        bail!("--from says {}, but the header says '{descr}'", dtype_name(claimed));
    }
    let endian = header.endian().or(args.input_endian).unwrap_or(Endian::Little);
    ensure!(
        args.input_endian.is_none_or(|claimed| claimed == endian),
        "--input-endian contradicts the header's '{descr}'"
    );

    let code = if args.to == Dtype::Bf16 { "V2".into() } else { format!("f{}", args.to.size()) };
    let action = Action::Convert {
        from: Format::new(from, endian),
        to: Format::new(args.to, args.output_endian),
    };
    header.plan(input, Some(args.output_endian), &code, action)
}

pub(crate) fn swap(input: &mut Input, args: &SwapArgs) -> Result<Plan> {
    let header = Header::read(input)?;
    let (descr, size) = (&header.descr, header.descr.size_field() as usize);
    let width = match descr.type_char() {
        TypeChar::Complex => size / 2,
        TypeChar::UnicodeStr => 4,
        TypeChar::ByteStr => 1,
        // bf16, as ml_dtypes saves it.
        TypeChar::RawData if size == 2 && header.endian().is_some() => 2,
        TypeChar::RawData => bail!("its type '{descr}' is opaque bytes, which have no byte order"),
        _ => size,
    };
    if let Some(claimed) = args.width.filter(|claimed| claimed.get() != width) {
        bail!("--width says {claimed}, but the header's '{descr}' is swapped in groups of {width}");
    }
    let flipped = header
        .endian()
        .map(|endian| if endian == Endian::Big { Endian::Little } else { Endian::Big });
    header.plan(input, flipped, &header.code, Action::Swap { width })
}
