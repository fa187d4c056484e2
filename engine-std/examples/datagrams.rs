//! Sends readings that are not worth sending again if they are lost, and reads them with no receive.

use flitwire::{Body, Endpoint, Error, Filter, Local, Service, Tag};

fn main() -> Result<(), Error> {
    let mut sensor = Endpoint::builder().local(Local::Off).service(Service::Datagrams).open()?;
    let mut monitor = Endpoint::open()?;
    let peer = sensor.insert(&monitor.address())?;

    let (mut reading, mut seen) = (0_u8, 0);
    while seen < 5 {
        match sensor.inject(peer, Tag(0), &[reading]) {
            Ok(()) => reading = reading.wrapping_add(1),
            // The connection is still being made.
            Err(Error::WouldBlock) => sensor.progress(),
            Err(error) => return Err(error),
        }
        monitor.consume(Filter::any_tag(), |_, body| {
            if let Body::Here(bytes) = body {
                println!("reading {bytes:?}");
                seen += 1;
            }
        })?;
    }
    println!("up to {} bytes each; {} dropped", sensor.datagram_limit(peer)?, monitor.statistics().dropped);
    Ok(())
}
