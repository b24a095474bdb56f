//! serde: the bits, in a newtype with the name that `half` uses, so that each reads the other's data.

use core::fmt;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use super::{Bf16, F16};

struct BitsVisitor;

impl<'de> Visitor<'de> for BitsVisitor {
    type Value = u16;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the bits of a 16-bit float, as a u16")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, bits: D) -> Result<u16, D::Error> {
        u16::deserialize(bits)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<u16, A::Error> {
        fields.next_element()?.ok_or_else(|| Error::invalid_length(0, &self))
    }
}

macro_rules! as_bits {
    ($type:ident, $name:literal) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_newtype_struct($name, &self.0)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_newtype_struct($name, BitsVisitor).map(Self)
            }
        }
    };
}
as_bits!(F16, "f16");
as_bits!(Bf16, "bf16");
