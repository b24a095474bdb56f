//! serde: the bits, in a newtype. The 16-bit types have the names that `half` uses, so that each
//! crate reads the other's data.

use core::fmt;
use core::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use super::{Bf16, E8M0, F4x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

struct BitsVisitor<B>(PhantomData<B>);

impl<'de, B: Deserialize<'de>> Visitor<'de> for BitsVisitor<B> {
    type Value = B;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the bits of a float, as a u{}", 8 * size_of::<B>())
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, bits: D) -> Result<B, D::Error> {
        B::deserialize(bits)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<B, A::Error> {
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
                deserializer.deserialize_newtype_struct($name, BitsVisitor(PhantomData)).map(Self)
            }
        }
    };
}
as_bits!(F16, "f16");
as_bits!(Bf16, "bf16");
as_bits!(F8E4M3, "f8e4m3");
as_bits!(F8E5M2, "f8e5m2");
as_bits!(F8E4M3Fnuz, "f8e4m3fnuz");
as_bits!(F8E5M2Fnuz, "f8e5m2fnuz");
as_bits!(F4x2, "f4x2");
as_bits!(E8M0, "e8m0");

macro_rules! as_number {
    ($type:ident) => {
        /// `half`'s functions for `#[serde(serialize_with = "...")]`. [`serde_number`](crate::serde_number)
        /// reads what they write.
        impl $type {
            /// Writes the value as an `f32`.
            ///
            /// # Errors
            /// Those of the serializer.
            pub fn serialize_as_f32<S: Serializer>(
                &self,
                serializer: S,
            ) -> Result<S::Ok, S::Error> {
                serializer.serialize_f32(self.to_f32())
            }

            /// Writes the value as a string, with the digits of an `f32`.
            ///
            /// # Errors
            /// Those of the serializer.
            pub fn serialize_as_string<S: Serializer>(
                &self,
                serializer: S,
            ) -> Result<S::Ok, S::Error> {
                serializer.collect_str(&self.to_f32())
            }
        }
    };
}
as_number!(F16);
as_number!(Bf16);
