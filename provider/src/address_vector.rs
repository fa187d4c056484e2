//! An address vector: the table that gives each address its `fi_addr_t`. A map is a table too.
//!
//! An engine learns of an address only when it first uses it, so a rank pays only for the peers that it talks to.

use crate::context::{Context, Contexts};
use crate::domain::Domain;
use crate::errno::{Result, invalid};
use crate::event_queue::EventQueue;
use crate::lock::lock;
use crate::meeting;
use flitwire::Address;
use flitwire_fabric_sys::*;
use flitwire_pkt::Instance;
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};

pub struct AddressVector {
    pub domain: Arc<Domain>,
    /// Insertions are reported to `events`, and not by their calls.
    pub is_asynchronous: bool,
    pub events: OnceLock<Arc<EventQueue>>,
    /// How many of an `fi_addr_t`'s top bits name one of the peer's receive contexts.
    context_bits: u32,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Each with how often it has been inserted.
    entries: Vec<Option<(Address, usize)>>,
    vacant: BTreeSet<usize>,
    by_identity: HashMap<(Instance, u16), usize>,
    contexts: Contexts,
}

/// An `fi_addr_t` in its two parts.
#[derive(Clone, Copy)]
pub struct Name {
    pub index: usize,
    pub context: usize,
}

impl AddressVector {
    pub fn open(domain: Arc<Domain>, attributes: &fi_av_attr) -> Result<Self> {
        let context_bits = u32::try_from(attributes.rx_ctx_bits).ok().filter(|&bits| bits <= u16::BITS);
        let context_bits = context_bits.ok_or_else(|| invalid("rx_ctx_bits has to be from 0 to 16"))?;
        if attributes.type_ > FI_AV_TABLE {
            return Err(invalid("an address vector is a table or a map"));
        }
        if attributes.flags & !(FI_EVENT | FI_SYMMETRIC) != 0 {
            return Err(invalid("an address vector takes no flags but FI_EVENT and FI_SYMMETRIC"));
        }
        let is_asynchronous = attributes.flags & FI_EVENT != 0;
        Ok(Self { domain, is_asynchronous, events: OnceLock::new(), context_bits, table: Mutex::default() })
    }

    /// Gives the lowest index that is free, or the one that the address has already.
    pub fn insert(&self, address: Address) -> Result<fi_addr_t> {
        let address = meeting::resolve(&self.domain.settings, address)?;
        let Table { entries, vacant, by_identity, .. } = &mut *lock(&self.table);
        let index = *by_identity.entry((address.instance, address.context)).or_insert_with(|| {
            vacant.pop_first().unwrap_or_else(|| {
                entries.push(None);
                entries.len() - 1
            })
        });
        entries[index].get_or_insert((address, 0)).1 += 1;
        Ok(index as fi_addr_t)
    }

    pub fn remove(&self, name: fi_addr_t) -> Result {
        let (index, table) = (self.split(name).index, &mut *lock(&self.table));
        let entry = table.entries.get_mut(index).ok_or_else(|| unknown(name))?;
        entry.as_mut().ok_or_else(|| unknown(name))?.1 -= 1;
        if let Some((address, _)) = entry.take_if(|(_, insertions)| *insertions == 0) {
            table.by_identity.remove(&(address.instance, address.context));
            table.vacant.insert(index);
            table.contexts.post(|mail| mail.forget_peer(index));
        }
        Ok(())
    }

    pub fn split(&self, name: fi_addr_t) -> Name {
        let context = name.unbounded_shr(fi_addr_t::BITS - self.context_bits);
        Name { index: (name & fi_addr_t::MAX >> self.context_bits) as usize, context: context as usize }
    }

    pub fn address(&self, name: fi_addr_t) -> Result<Address> {
        let Name { index, context } = self.split(name);
        let (address, _) = lock(&self.table).entries.get(index).copied().flatten().ok_or_else(|| unknown(name))?;
        Ok(address.of_context(address.context.wrapping_add(context as u16)))
    }

    /// The name of an address, or else of the scalable endpoint that it is a context of.
    pub fn name_of(&self, address: &Address) -> Option<fi_addr_t> {
        let table = lock(&self.table);
        let found =
            [address.context, 0].into_iter().find_map(|context| table.by_identity.get(&(address.instance, context)));
        found.map(|&index| index as fi_addr_t)
    }

    /// Tells `context` of each removal from now on.
    pub fn serve(&self, context: &Arc<Context>) {
        lock(&self.table).contexts.add(context);
    }
}

fn unknown(name: fi_addr_t) -> crate::errno::Errno {
    invalid(format_args!("the address {name:#x} is not in the address vector"))
}
