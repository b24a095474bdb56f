//! One tensor in a pickle: its type, and which elements of which storage it shows.

use anyhow::{Context, Result, bail, ensure};

use crate::checkpoint::container::pickle::{Id, Object, Pickle};
use crate::checkpoint::container::safetensors;
use crate::checkpoint::source::{Form, Source, Store, Strides};
use crate::checkpoint::tensor::{Storage, Tensor, count_elements};
use crate::checkpoint::text::shorten;

const MOST_AXES: usize = 64;
const MALFORMED: &str = "it is not described as torch.save describes a tensor";

/// A type's name in PyTorch, its storage's class there if it has one, its name in safetensors, and its bytes.
type TorchType = (&'static str, &'static str, Option<&'static str>, usize);

const TYPES: &[TorchType] = &[
    ("float64", "DoubleStorage", Some("F64"), 8),
    ("float32", "FloatStorage", Some("F32"), 4),
    ("float16", "HalfStorage", Some("F16"), 2),
    ("bfloat16", "BFloat16Storage", Some("BF16"), 2),
    ("float8_e4m3fn", "", Some("F8_E4M3"), 1),
    ("float8_e5m2", "", Some("F8_E5M2"), 1),
    ("float8_e4m3fnuz", "", Some("F8_E4M3FNUZ"), 1),
    ("float8_e5m2fnuz", "", Some("F8_E5M2FNUZ"), 1),
    ("float8_e8m0fnu", "", Some("F8_E8M0"), 1),
    ("float4_e2m1fn_x2", "", Some("F4"), 1),
    ("int64", "LongStorage", Some("I64"), 8),
    ("int32", "IntStorage", Some("I32"), 4),
    ("int16", "ShortStorage", Some("I16"), 2),
    ("int8", "CharStorage", Some("I8"), 1),
    ("uint64", "", Some("U64"), 8),
    ("uint32", "", Some("U32"), 4),
    ("uint16", "", Some("U16"), 2),
    ("uint8", "ByteStorage", Some("U8"), 1),
    ("uint8", "UntypedStorage", Some("U8"), 1),
    ("bool", "BoolStorage", Some("BOOL"), 1),
    ("complex64", "ComplexFloatStorage", Some("C64"), 8),
    ("complex128", "ComplexDoubleStorage", None, 16),
    ("qint32", "QInt32Storage", None, 4),
    ("qint8", "QInt8Storage", None, 1),
    ("quint8", "QUInt8Storage", None, 1),
    ("quint4x2", "QUInt4x2Storage", None, 1),
    ("quint2x4", "QUInt2x4Storage", None, 1),
];
/// The functions that make other kinds of tensor, by a part of their names.
const OTHER_KINDS: &[(&str, &str)] = &[
    ("sparse", "it is a sparse tensor; save it through to_dense()"),
    ("qtensor", "it is one of PyTorch's own quantised tensors; save it through dequantize()"),
    ("meta", "it is on the meta device, and has no values"),
    ("nested", "it is a nested tensor, which has no one shape"),
    (
        "wrapper_subclass",
        "it is of a subclass that wraps other tensors, as quantised ones of torchao do",
    ),
];

pub(super) struct TorchStorage<'p> {
    pub(super) key: &'p str,
    class: &'p str,
    /// Before PyTorch 1.0 a storage could be a view of another, from this element on.
    first: u64,
}

impl<'p> TorchStorage<'p> {
    pub(super) fn of(pickle: &'p Pickle, id: Id) -> Option<Self> {
        let &Object::Persistent(description) = pickle.get(id) else { return None };
        let &[kind, class, key, _, _, ref view @ ..] = pickle.list(description)? else {
            return None;
        };
        let first = match view.first().and_then(|&view| pickle.list(view)) {
            Some(view) => pickle.count(*view.get(1)?)?,
            None => 0,
        };
        let storage = Self { key: pickle.text(key)?, class: pickle.global(class)?[1], first };
        (pickle.text(kind)? == "storage").then_some(storage)
    }

    fn row(&self) -> Option<&'static TorchType> {
        TYPES.iter().find(|row| row.1 == self.class && !row.1.is_empty())
    }

    pub(super) fn width(&self) -> Option<usize> {
        self.row().map(|row| row.3)
    }
}

/// Whether the object is a tensor of any kind.
pub(super) fn is_tensor(pickle: &Pickle, id: Id) -> bool {
    pickle.call(id).is_some_and(|([module, name], _)| match module {
        "torch._utils" | "torch._tensor" | "torch.tensor" => name.starts_with("_rebuild"),
        _ => (module, name) == ("torch.nn.parameter", "Parameter"),
    })
}

pub(super) struct View<'p> {
    pub(super) key: &'p str,
    /// Its type's name in safetensors, and its bytes.
    dtype: (&'static str, usize),
    first: u64,
    pub(super) shape: Vec<u64>,
    strides: Vec<u64>,
}

impl<'p> View<'p> {
    /// `holders` tells for each object whether it holds a tensor.
    pub(super) fn of(pickle: &'p Pickle, id: Id, holders: &[bool]) -> Result<Self> {
        let ([_, mut function], mut arguments) = pickle.call(id).context(MALFORMED)?;
        // Parameters and subclasses wrap a plain tensor, and not deeply.
        for _ in 0..4 {
            let (inner, state) = match (function, arguments) {
                (
                    "_rebuild_from_type" | "_rebuild_from_type_v2",
                    &[function, _, arguments, state],
                ) => (pickle.global(function).zip(pickle.list(arguments)), &[state][..]),
                (
                    "Parameter"
                    | "_rebuild_parameter"
                    | "_rebuild_parameter_with_state"
                    | "_rebuild_device_tensor_from_cpu_tensor",
                    [data, state @ ..],
                ) => (pickle.call(*data), state),
                _ => break,
            };
            ([_, function], arguments) = inner.context(MALFORMED)?;
            ensure!(
                function.contains("wrapper") || !state.iter().any(|&state| holders[state as usize]),
                "it has other tensors as attributes, as a quantised parameter has its scales; save the model's state_dict() instead"
            );
        }
        let (plain, dtype, flags) = match (function, arguments.split_at_checked(4)) {
            ("_rebuild_tensor", Some((plain, []))) => (plain, None, None),
            ("_rebuild_tensor_v2", Some((plain, [_, _, flags @ ..]))) => {
                (plain, None, flags.first())
            }
            ("_rebuild_tensor_v3", Some((plain, [_, _, dtype, flags @ ..]))) => {
                (plain, Some(*dtype), flags.first())
            }
            _ => match OTHER_KINDS.iter().find(|(part, _)| function.contains(part)) {
                Some(&(_, cause)) => bail!(cause),
                None => {
                    bail!("it is a kind of tensor that is not known, made by {}", shorten(function))
                }
            },
        };
        ensure!(
            flags.and_then(|&flags| pickle.items(flags)?.next()).is_none(),
            "it is lazily negated or conjugated; save it through resolve_neg() and resolve_conj()"
        );
        let storage = TorchStorage::of(pickle, plain[0]).context(MALFORMED)?;
        let (name, row) =
            match dtype.map(|dtype| pickle.global(dtype).context(MALFORMED)).transpose()? {
                Some([_, name]) => (name, TYPES.iter().find(|row| row.0 == name)),
                None => (storage.row().map_or(storage.class, |row| row.0), storage.row()),
            };
        let dtype = row.and_then(|row| Some((row.2?, row.3)));
        let dtype =
            dtype.with_context(|| format!("safetensors has no type for {}", shorten(name)))?;
        let counts = |id| {
            let axes = pickle.list(id).or_else(|| pickle.list(*pickle.call(id)?.1.first()?));
            axes.filter(|axes| axes.len() <= MOST_AXES)?
                .iter()
                .map(|&id| pickle.count(id))
                .collect::<Option<Vec<_>>>()
        };
        let first = pickle.count(plain[1]).and_then(|first| first.checked_add(storage.first));
        match (first, counts(plain[2]), counts(plain[3])) {
            (Some(first), Some(shape), Some(strides)) if shape.len() == strides.len() => {
                Ok(Self { key: storage.key, dtype, first, shape, strides })
            }
            _ => bail!(MALFORMED),
        }
    }

    pub(super) fn storage(&self) -> (Storage, usize) {
        (safetensors::storage(self.dtype.0.into()), self.dtype.1)
    }

    /// Its storage is the `len` bytes of the `store`.
    pub(super) fn source(&self, store: Store, len: u64, is_big: bool) -> Result<Source> {
        let (name, width) = self.dtype;
        if count_elements(&self.shape).context("its shape overflows")? == 0 {
            return Ok(Source { store, first: 0, form: Form::Contiguous, swap: None });
        }
        let reaches = self
            .shape
            .iter()
            .zip(&self.strides)
            .map(|(extent, &stride)| (extent - 1).saturating_mul(stride));
        let end = reaches
            .fold(self.first, u64::saturating_add)
            .saturating_add(1)
            .saturating_mul(width as u64);
        ensure!(end <= len.min(1 << 60), "it needs {end} bytes of its storage, which has {len}");
        let form =
            Strides::new(&self.shape, &self.strides, width).map_or(Form::Contiguous, Form::Strided);
        let swap =
            (is_big && width > 1).then(|| [if name == "C64" { width / 2 } else { width }].into());
        Ok(Source { store, first: self.first * width as u64, form, swap })
    }
}

/// PyTorch counts the bytes of FP4, and safetensors its values.
pub(super) fn count_half_bytes(tensor: &mut Tensor) -> Result<()> {
    if tensor.storage == Storage::Opaque("F4".into()) {
        let last = tensor
            .shape
            .as_mut()
            .and_then(|shape| shape.last_mut())
            .context("it is a pair of FP4 values with no axis")?;
        *last = last.checked_mul(2).context("its shape overflows")?;
    }
    Ok(())
}
