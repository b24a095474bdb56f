//! Python's pickles, protocols 2 to 5, read as data. A call is only written down, so nothing runs.
//!
//! The crates for this either lack persistent ids, or resolve them to a few types of tensor and give no offsets.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::checkpoint::input::scan_error;

pub(super) const BYTE_LIMIT: u64 = 100_000_000;
/// A tensor takes about forty. Each adds at most a few objects.
const STEP_LIMIT: usize = 10_000_000;
/// Longer text is no name, and is not kept.
const TEXT_LIMIT: u64 = 1 << 16;
const MALFORMED: &str = "its pickle is malformed";

/// An index into a pickle's objects.
pub(super) type Id = u32;

pub(super) enum Object {
    /// One that no tensor needs, such as a float or bytes.
    Scalar,
    Integer(i64),
    Text(Box<str>),
    /// A class or a function: its module, and its name.
    Global([Id; 2]),
    /// A list, a tuple or a set.
    List(Vec<Id>),
    /// Keys and values take turns.
    Dict(Vec<Id>),
    /// What the writer has stored outside the pickle, under this description.
    Persistent(Id),
    Call(Box<Call>),
}

pub(super) struct Call {
    pub(super) callee: Id,
    pub(super) arguments: Id,
    /// The keys and values that are then set in the result.
    pub(super) items: Vec<Id>,
    /// Its attributes, and whatever else it is given.
    pub(super) state: Vec<Id>,
}

/// The objects may refer to each other in cycles.
pub(super) struct Pickle {
    pub(super) objects: Vec<Object>,
    pub(super) root: Id,
}

impl Pickle {
    /// Reads up to the pickle's end, and no further.
    pub(super) fn read(input: impl BufRead) -> Result<Self> {
        let (objects, stack, marks, memo) = Default::default();
        let mut machine = Machine { input: input.take(BYTE_LIMIT), objects, stack, marks, memo };
        for _ in 0..STEP_LIMIT {
            match machine.step() {
                Ok(None) => {}
                Ok(Some(root)) => return Ok(Self { objects: machine.objects, root }),
                Err(_) if machine.input.limit() == 0 => {
                    bail!("its pickle is over the limit of 100 MB")
                }
                Err(error) => return Err(error),
            }
        }
        bail!("its pickle has more than {STEP_LIMIT} steps, which is the limit")
    }

    pub(super) fn get(&self, id: Id) -> &Object {
        &self.objects[id as usize]
    }

    pub(super) fn text(&self, id: Id) -> Option<&str> {
        if let Object::Text(text) = self.get(id) { Some(text) } else { None }
    }

    pub(super) fn count(&self, id: Id) -> Option<u64> {
        if let &Object::Integer(integer) = self.get(id) { integer.try_into().ok() } else { None }
    }

    pub(super) fn list(&self, id: Id) -> Option<&[Id]> {
        if let Object::List(items) = self.get(id) { Some(items) } else { None }
    }

    pub(super) fn global(&self, id: Id) -> Option<[&str; 2]> {
        let &Object::Global([module, name]) = self.get(id) else { return None };
        Some([self.text(module)?, self.text(name)?])
    }

    /// The function or the class that is called, and its arguments.
    pub(super) fn call(&self, id: Id) -> Option<([&str; 2], &[Id])> {
        let Object::Call(call) = self.get(id) else { return None };
        Some((self.global(call.callee)?, self.list(call.arguments)?))
    }

    /// The keys and values of a dict, or of any object that is filled as one is.
    pub(super) fn items(&self, id: Id) -> Option<impl Iterator<Item = [Id; 2]> + Clone> {
        let (given, set) = match (self.get(id), self.call(id)) {
            (Object::Dict(items), _) => (&[][..], items),
            // Python 2 gives an `OrderedDict` a list of pairs.
            (Object::Call(call), Some((["collections", "OrderedDict"], arguments))) => {
                (arguments.first().map_or(Some(&[][..]), |&pairs| self.list(pairs))?, &call.items)
            }
            (Object::Call(call), _) if !call.items.is_empty() => (&[][..], &call.items),
            _ => return None,
        };
        // What is no pair stands for its own key, which is then refused if it matters.
        let given = given.iter().map(|&pair| {
            self.list(pair).and_then(|pair| pair.try_into().ok()).unwrap_or([pair; 2])
        });
        Some(given.chain(set.as_chunks().0.iter().copied()))
    }

    /// For each object, whether a `wanted` one can be reached from it.
    pub(super) fn reaching(&self, wanted: impl Fn(Id) -> bool) -> Vec<bool> {
        let mut edges = Vec::new();
        for (object, parent) in self.objects.iter().zip(0..) {
            let children = match object {
                Object::List(items) | Object::Dict(items) => [items, &[][..], &[]],
                Object::Call(call) => {
                    [std::slice::from_ref(&call.arguments), &call.items, &call.state]
                }
                _ => continue,
            };
            edges.extend(children.into_iter().flatten().map(|&child| (child, parent)));
        }
        edges.sort_unstable();
        let mut reaches = vec![false; self.objects.len()];
        let mut found = Vec::from_iter((0..self.objects.len() as Id).filter(|&id| wanted(id)));
        while let Some(id) = found.pop() {
            if !std::mem::replace(&mut reaches[id as usize], true) {
                let own = edges[edges.partition_point(|&(child, _)| child < id)..].iter();
                found.extend(own.take_while(|&&(child, _)| child == id).map(|&(_, parent)| parent));
            }
        }
        reaches
    }
}

struct Machine<R> {
    input: io::Take<R>,
    objects: Vec<Object>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<R: BufRead> Machine<R> {
    /// Returns the result at the last step. The opcodes have their names in Python's `pickletools`.
    fn step(&mut self) -> Result<Option<Id>> {
        let opcode = self.number(1)? as u8;
        // The bytes of the number that follows it.
        let number = self.number(match opcode {
            0x80 | b'K' | b'q' | b'h' | b'U' | b'C' | 0x8A | 0x8C => 1,
            b'M' => 2,
            b'J' | b'r' | b'j' | b'T' | b'B' | b'X' | 0x8B => 4,
            b'G' | 0x8D | 0x8E | 0x95 | 0x96 => 8,
            _ => 0,
        })?;
        let object = match opcode {
            b'.' => return self.pop().map(|[root]| Some(root)),
            // NONE, BINFLOAT
            b'N' | b'G' => Object::Scalar,
            // NEWTRUE, NEWFALSE
            0x88 | 0x89 => Object::Integer((opcode == 0x88).into()),
            // BININT1, BININT2, BININT
            b'K' | b'M' | b'J' => Object::Integer((number as i32).into()),
            // LONG1, LONG4
            0x8A | 0x8B => match self.bytes(number)?.as_deref() {
                Some(bytes) if bytes.len() <= 8 => {
                    let sign = -i64::from(bytes.last().is_some_and(|&last| last >= 0x80));
                    Object::Integer(
                        bytes.iter().rfold(sign, |high, &byte| high << 8 | i64::from(byte)),
                    )
                }
                _ => Object::Scalar,
            },
            // INT, which Python 2 writes for more than 32 bits
            b'I' => self.line()?.parse().map_or(Object::Scalar, Object::Integer),
            // BINUNICODE and BINSTRING, of each length
            b'X' | 0x8C | 0x8D | b'T' | b'U' => {
                let text = self.bytes(number)?.and_then(|bytes| String::from_utf8(bytes).ok());
                text.map_or(Object::Scalar, |text| Object::Text(text.into()))
            }
            // BINBYTES of each length, BYTEARRAY8
            b'B' | b'C' | 0x8E | 0x96 => self.bytes(number).map(|_| Object::Scalar)?,
            // GLOBAL, STACK_GLOBAL
            b'c' => {
                let words = [self.line()?, self.line()?];
                Object::Global(words.map(|word| self.add(Object::Text(word.into()))))
            }
            0x93 => Object::Global(self.pop()?),
            // EMPTY_LIST, EMPTY_TUPLE, EMPTY_SET; TUPLE1 to TUPLE3; TUPLE, LIST, FROZENSET
            b']' | b')' | 0x8F => Object::List(Vec::new()),
            0x85..=0x87 => Object::List(self.pop_many((opcode - 0x84).into())?),
            b't' | b'l' | 0x91 => Object::List(self.pop_to_mark()?),
            b'}' => Object::Dict(Vec::new()),
            // BINPERSID
            b'Q' => Object::Persistent(self.pop::<1>()?[0]),
            // REDUCE, NEWOBJ, NEWOBJ_EX, OBJ
            b'R' | 0x81 => {
                self.pop().map(|[callee, arguments]| call(callee, arguments, Vec::new()))?
            }
            0x92 => self
                .pop()
                .map(|[class, arguments, keywords]| call(class, arguments, vec![keywords]))?,
            b'o' => {
                let all = self.pop_to_mark()?;
                let (&class, arguments) = all.split_first().context(MALFORMED)?;
                call(class, self.add(Object::List(arguments.into())), Vec::new())
            }
            _ => return self.rearrange(opcode, number).map(|()| None),
        };
        let id = self.add(object);
        self.stack.push(id);
        Ok(None)
    }

    /// The steps that make no object.
    fn rearrange(&mut self, opcode: u8, number: u64) -> Result<()> {
        match opcode {
            // PROTO, FRAME, READONLY_BUFFER
            0x80 | 0x95 | 0x98 => {}
            // MARK, POP, POP_MARK
            b'(' => self.marks.push(self.stack.len()),
            b'0' => self.pop::<1>().map(drop)?,
            b'1' => self.pop_to_mark().map(drop)?,
            // BINPUT, LONG_BINPUT, MEMOIZE; BINGET, LONG_BINGET
            b'q' | b'r' | 0x94 => {
                let key = if opcode == 0x94 { self.memo.len() as u64 } else { number };
                self.memo.insert(key, *self.stack.last().context(MALFORMED)?);
            }
            b'h' | b'j' => self.stack.push(*self.memo.get(&number).context(MALFORMED)?),
            // APPEND, BUILD, SETITEM; APPENDS, ADDITEMS, SETITEMS
            b'a' | b'b' | b's' | b'e' | 0x90 | b'u' => {
                let new = match opcode {
                    b'a' | b'b' => self.pop_many(1)?,
                    b's' => self.pop_many(2)?,
                    _ => self.pop_to_mark()?,
                };
                let is_items = matches!(opcode, b's' | b'u');
                ensure!(!is_items || new.len().is_multiple_of(2), MALFORMED);
                match (&mut self.objects[*self.stack.last().context(MALFORMED)? as usize], is_items)
                {
                    (Object::List(items), false) | (Object::Dict(items), true) => items.extend(new),
                    (Object::Call(call), true) => call.items.extend(new),
                    (Object::Call(call), false) => call.state.extend(new),
                    _ => bail!(MALFORMED),
                }
            }
            _ => bail!(
                "its pickle has the opcode {opcode:#04x}, which torch.save does not write with protocols 2 to 5"
            ),
        }
        Ok(())
    }

    fn add(&mut self, object: Object) -> Id {
        self.objects.push(object);
        self.objects.len() as Id - 1
    }

    fn pop<const N: usize>(&mut self) -> Result<[Id; N]> {
        self.pop_many(N)?.try_into().map_err(|_| anyhow!(MALFORMED))
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>> {
        let first =
            self.stack.len().checked_sub(count).filter(|first| self.marks.last() <= Some(first));
        Ok(self.stack.drain(first.context(MALFORMED)?..).collect())
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>> {
        let mark = self.marks.pop().context(MALFORMED)?;
        self.pop_many(self.stack.len() - mark)
    }

    fn number(&mut self, len: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..len]).map_err(scan_error)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Returns `None` for those that are too long to keep.
    fn bytes(&mut self, len: u64) -> Result<Option<Vec<u8>>> {
        if len > TEXT_LIMIT {
            // If they are cut short, the next step fails.
            return io::copy(&mut (&mut self.input).take(len), &mut io::sink())
                .map(|_| None)
                .map_err(scan_error);
        }
        let mut bytes = vec![0; len as usize];
        self.input.read_exact(&mut bytes).map(|()| Some(bytes)).map_err(scan_error)
    }

    fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        (&mut self.input).take(TEXT_LIMIT).read_until(b'\n', &mut line).map_err(scan_error)?;
        Ok(String::from_utf8_lossy(
            line.strip_suffix(b"\n").context("truncated: its pickle ends within a line")?,
        )
        .into())
    }
}

fn call(callee: Id, arguments: Id, state: Vec<Id>) -> Object {
    Object::Call(Call { callee, arguments, items: Vec::new(), state }.into())
}
