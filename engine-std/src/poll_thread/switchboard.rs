//! Carries out the clients' commands on the endpoint, and gives each completion to the client that it belongs to.

use super::lane::Lane;
use super::protocol::{LongCommand, LongReply, Received, SHORT, ShortCommand, Ticket};
use crate::sharing::{Notices, Routes};
use crate::{Buffer, Completion, Direction, Endpoint, Refused, Token};
use slab::Slab;

/// How many commands one client gets before the others and the endpoint have their turn.
const BURST: usize = 32;

/// Whose buffer an operation was posted with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Client,
    Thread,
}

#[derive(Clone, Copy)]
struct Route {
    /// `None` once the client has left.
    lane: Option<usize>,
    ticket: Ticket,
    holder: Holder,
}

pub(super) struct Switchboard {
    lanes: Slab<Lane>,
    desk: Desk,
}

/// All but the lanes, so that one of those can be worked on with it.
struct Desk {
    routes: Routes<Route>,
    /// Buffers for short messages.
    spares: Vec<Buffer>,
    notices: Notices,
    /// The lane that notices go to.
    reader: Option<usize>,
}

impl Switchboard {
    pub fn new() -> Self {
        let desk = Desk { routes: Routes::new(), spares: Vec::new(), notices: Notices::default(), reader: None };
        Self { lanes: Slab::new(), desk }
    }

    pub fn admit(&mut self, lane: Lane) {
        self.lanes.insert(lane);
    }

    /// Serves every client and polls once. Gives whether a client was heard from or told anything.
    #[inline(always)]
    pub fn turn(&mut self, endpoint: &mut Endpoint) -> bool {
        let mut has_heard = false;
        for (number, lane) in &mut self.lanes {
            has_heard |= self.desk.serve(endpoint, number, lane, BURST);
        }
        self.poll(endpoint) | has_heard
    }

    /// Polls once, and reads no commands. Gives whether a client was told anything.
    #[inline(always)]
    pub fn poll(&mut self, endpoint: &mut Endpoint) -> bool {
        endpoint.progress();
        while let Some(completion) = endpoint.next_completion(None) {
            self.deliver(completion);
        }
        if !self.desk.notices.is_empty() {
            self.pass_notices(Lane::has_room);
            self.desk.notices.regulate(endpoint);
        }
        let mut has_told = false;
        for (_, lane) in &mut self.lanes {
            lane.run_job(endpoint);
            has_told |= lane.flush();
        }
        has_told
    }

    #[inline(always)]
    fn deliver(&mut self, completion: Completion) {
        let Desk { routes, spares, .. } = &mut self.desk;
        let is_plain = completion.result.is_ok() && completion.data.is_none();
        let Some(&mut Route { lane: Some(lane), ticket, holder: Holder::Thread }) =
            routes.get(completion.token).filter(|_| is_plain)
        else {
            return self.deliver_whole(completion);
        };
        let Completion { token, buffer, direction, peer, label, length, .. } = completion;
        let lane = &mut self.lanes[lane];
        match direction {
            Direction::Receive => lane.report_successes(Some(Received::new(ticket, peer, label, &buffer[..length]))),
            _ => lane.report_send(ticket),
        }
        lane.tokens[usize::from(ticket.0)] = None;
        routes.remove(token);
        spares.push(buffer);
    }

    #[inline(never)]
    fn deliver_whole(&mut self, completion: Completion) {
        let Desk { routes, notices, .. } = &mut self.desk;
        let (token, has_more) = (completion.token, completion.has_more);
        let route = if has_more { routes.get(token).copied() } else { routes.remove(token) };
        let Some(Route { lane, ticket, .. }) = route else { return notices.push(completion) };
        let Some(lane) = lane.map(|lane| &mut self.lanes[lane]) else { return };
        lane.tokens[usize::from(ticket.0)].take_if(|_| !has_more);
        lane.report(LongReply::Ended(ticket, completion));
    }

    #[inline(never)]
    fn pass_notices(&mut self, has_room: impl Fn(&mut Lane) -> bool) {
        let Some(lane) = self.desk.reader.map(|reader| &mut self.lanes[reader]) else { return };
        while has_room(lane)
            && let Some(notice) = self.desk.notices.pop()
        {
            lane.report(LongReply::Notice(notice));
        }
    }

    /// Lets go of the clients that have been dropped. Their sends and accesses go on, and nobody hears how they end.
    pub fn dismiss_departed(&mut self, endpoint: &mut Endpoint) {
        self.lanes.retain(|number, lane| {
            if !lane.has_client_left() {
                return true;
            }
            self.desk.wind_down(endpoint, number, lane);
            self.desk.reader.take_if(|reader| *reader == number);
            for &token in lane.tokens.iter().flatten() {
                self.desk.routes.get(token).expect("a ticket in flight has a route").lane = None;
            }
            false
        });
    }

    /// Carries out the commands that have been given so far, and cancels every receive that can be.
    pub fn wind_down(&mut self, endpoint: &mut Endpoint) {
        for (number, lane) in &mut self.lanes {
            self.desk.wind_down(endpoint, number, lane);
        }
    }

    pub fn has_operations(&mut self) -> bool {
        self.desk.routes.iter().next().is_some()
    }
}

impl Drop for Switchboard {
    fn drop(&mut self) {
        self.pass_notices(|_| true);
    }
}

impl Desk {
    /// Carries out up to `most` commands, and gives whether there were any.
    #[inline(always)]
    fn serve(&mut self, endpoint: &mut Endpoint, number: usize, lane: &mut Lane, most: usize) -> bool {
        for served in 0..most {
            lane.commands.look_ahead();
            match lane.commands.pop_line() {
                Some(Some(command)) => self.carry_out(endpoint, number, lane, command),
                Some(None) => self.carry_out_long(endpoint, number, lane),
                None => return served > 0,
            }
        }
        true
    }

    #[cold]
    fn wind_down(&mut self, endpoint: &mut Endpoint, number: usize, lane: &mut Lane) {
        // As many as the ring holds: a client that goes on giving commands cannot hold the thread.
        self.serve(endpoint, number, lane, lane.tokens.len().next_power_of_two());
        lane.tokens.iter().flatten().for_each(|&token| _ = endpoint.cancel(token));
    }

    #[inline(always)]
    fn carry_out(&mut self, endpoint: &mut Endpoint, number: usize, lane: &mut Lane, command: ShortCommand) {
        let token = self.routes.next_token();
        let route = |ticket| Route { lane: Some(number), ticket, holder: Holder::Thread };
        match command {
            ShortCommand::Send { ticket, peer, label, length, payload } => {
                let mut buffer = self.spare(length.into());
                payload.copy_to(&mut buffer);
                self.record(lane, route(ticket), endpoint.send(peer, label, buffer, token));
            }
            ShortCommand::Receive { ticket, filter, room } => {
                let buffer = self.spare(room.into());
                self.record(lane, route(ticket), endpoint.receive(filter, buffer, token));
            }
            ShortCommand::Cancel(ticket) => cancel(endpoint, lane.tokens[usize::from(ticket.0)]),
            ShortCommand::EndJob => lane.set_job(None),
            ShortCommand::TakeNotices => self.reader = Some(number),
        }
    }

    #[inline(never)]
    fn carry_out_long(&mut self, endpoint: &mut Endpoint, number: usize, lane: &mut Lane) {
        match lane.commands.pop_long() {
            LongCommand::Submit { ticket, request, buffer } => {
                let started = endpoint.submit(request, buffer, self.routes.next_token());
                self.record(lane, Route { lane: Some(number), ticket, holder: Holder::Client }, started);
            }
            LongCommand::Run(job) => {
                lane.set_job(Some(job));
                lane.run_job(endpoint);
            }
        }
    }

    #[inline(always)]
    fn record(&mut self, lane: &mut Lane, route: Route, started: Result<(), Refused>) {
        match started {
            Ok(()) => lane.tokens[usize::from(route.ticket.0)] = Some(self.routes.insert(route)),
            Err(refused) => lane.report(LongReply::Refused(route.ticket, refused)),
        }
    }

    #[inline(always)]
    fn spare(&mut self, length: usize) -> Buffer {
        let mut buffer = self.spares.pop().unwrap_or_else(|| Buffer::zeroed(SHORT));
        if buffer.len() != length {
            buffer.resize(length);
        }
        buffer
    }
}

/// The operation may have ended while the command was on its way.
fn cancel(endpoint: &mut Endpoint, token: Option<Token>) {
    if let Some(token) = token {
        endpoint.cancel(token);
    }
}
