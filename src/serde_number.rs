//! Floats as numbers instead of bits, for `#[serde(with = "lanecast::serde_number")]`.
//!
//! The field is one of this crate's six float types, or an `Option`, an array, a `Vec` or a boxed
//! slice of such fields.
//!
//! - A value is written as the equal `f32`. JSON has no infinity and no NaN, so formats for people get
//!   the strings `"inf"`, `"-inf"` and `"NaN"`.
//! - Any number is read, and rounded as by `from_f64` or `from_int`. A string is parsed.
//!
//! ```
//! use lanecast::F16;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Layer {
//!     #[serde(with = "lanecast::serde_number")]
//!     weights: [F16; 3],
//! }
//!
//! let layer: Layer = serde_json::from_str(r#"{"weights": [1, -2.5, 1e6]}"#)?;
//! assert_eq!(serde_json::to_string(&layer)?, r#"{"weights":[1.0,-2.5,"inf"]}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```
#![expect(private_bounds, reason = "the fields that it takes are no part of the API")]

#[cfg(feature = "alloc")]
use alloc::{boxed::Box, vec::Vec};
use core::fmt;
use core::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Unexpected, Visitor};
use serde::ser::{Serialize, SerializeTuple, Serializer};

use crate::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

/// Writes a field's floats as numbers. It also takes a slice.
///
/// # Errors
/// If the serializer fails.
pub fn serialize<T: Writable + ?Sized, S: Serializer>(
    field: &T,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    field.write(serializer)
}

/// Reads a field's floats from numbers.
///
/// # Errors
/// If the deserializer fails, or finds something else.
pub fn deserialize<'de, T: Readable, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::read(deserializer)
}

#[diagnostic::on_unimplemented(
    note = "`serde_number` takes lanecast's floats, and options, arrays and vectors of them"
)]
pub(crate) trait Writable {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error>;
}

pub(crate) trait Readable: Sized {
    /// What fills an array before it is read.
    fn blank() -> Self;

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error>;
}

/// A part of a field, as serde's containers take it.
struct NumberList<T>(T);

impl<T: Writable + ?Sized> Serialize for NumberList<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.write(serializer)
    }
}

impl<'de, T: Readable> Deserialize<'de> for NumberList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::read(deserializer).map(Self)
    }
}

struct Expect<T>(PhantomData<T>);

fn write_float<S: Serializer>(value: f32, serializer: S) -> Result<S::Ok, S::Error> {
    match value {
        _ if value.is_finite() || !serializer.is_human_readable() => {
            serializer.serialize_f32(value)
        }
        f32::INFINITY => serializer.serialize_str("inf"),
        f32::NEG_INFINITY => serializer.serialize_str("-inf"),
        _ => serializer.serialize_str("NaN"),
    }
}

macro_rules! floats {
    (@visit $type:ident: $($method:ident($number:ty) $convert:ident),*) => {$(
        fn $method<E>(self, number: $number) -> Result<$type, E> {
            Ok($type::$convert(number))
        }
    )*};
    ($($type:ident)*) => {$(
        impl Writable for $type {
            fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                write_float(self.to_f32(), serializer)
            }
        }

        impl Readable for $type {
            fn blank() -> Self {
                Self::ZERO
            }

            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                // Text that was first rounded to f32 would be rounded twice.
                match deserializer.is_human_readable() {
                    true => deserializer.deserialize_any(Expect::<Self>(PhantomData)),
                    false => deserializer.deserialize_f32(Expect::<Self>(PhantomData)),
                }
            }
        }

        impl Visitor<'_> for Expect<$type> {
            type Value = $type;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number")
            }

            floats!(@visit $type: visit_f32(f32) from_f32, visit_f64(f64) from_f64, visit_i64(i64) from_int,
                visit_u64(u64) from_int, visit_i128(i128) from_int, visit_u128(u128) from_int);

            fn visit_str<E: Error>(self, text: &str) -> Result<$type, E> {
                text.parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
            }
        }
    )*};
}
floats!(F16 Bf16 F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz);

impl<T: Writable> Writable for Option<T> {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_ref().map(NumberList).serialize(serializer)
    }
}

impl<T: Readable> Readable for Option<T> {
    fn blank() -> Self {
        None
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(|NumberList(inner)| inner))
    }
}

impl<T: Writable> Writable for [T] {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(NumberList))
    }
}

impl<T: Writable + ?Sized> Writable for &T {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::write(self, serializer)
    }
}

impl<T: Writable, const N: usize> Writable for [T; N] {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tuple = serializer.serialize_tuple(N)?;
        self.iter().try_for_each(|item| tuple.serialize_element(&NumberList(item)))?;
        tuple.end()
    }
}

impl<T: Readable, const N: usize> Readable for [T; N] {
    fn blank() -> Self {
        core::array::from_fn(|_| T::blank())
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_tuple(N, Expect::<Self>(PhantomData))
    }
}

impl<'de, T: Readable, const N: usize> Visitor<'de> for Expect<[T; N]> {
    type Value = [T; N];

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an array of length {N}")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<[T; N], A::Error> {
        let mut array = <[T; N]>::blank();
        for (index, slot) in array.iter_mut().enumerate() {
            NumberList(*slot) =
                items.next_element()?.ok_or_else(|| Error::invalid_length(index, &self))?;
        }
        Ok(array)
    }
}

#[cfg(feature = "alloc")]
macro_rules! sequences {
    ($($type:ty),*) => {$(
        impl<T: Writable> Writable for $type {
            fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                <[T]>::write(self, serializer)
            }
        }

        impl<T: Readable> Readable for $type {
            fn blank() -> Self {
                Self::default()
            }

            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Ok(Vec::deserialize(deserializer)?.into_iter().map(|NumberList(item)| item).collect())
            }
        }
    )*};
}
#[cfg(feature = "alloc")]
sequences!(Vec<T>, Box<[T]>);
