//! Senders of 512 KiB messages to one receiver, through a router whose way out is a 1 Gb/s `tbf`. It needs root.

use crate::hosts::Host;
use crate::pin;
use core_affinity::CoreId;
use flitwire::{Buffer, Completion, Endpoint, Filter, Local, PeerId, Tag, Token};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const MESSAGE: usize = 512 << 10;
/// The messages that each sender keeps under way.
const DEPTH: usize = 4;
const BYTES_PER_SECOND: f64 = 1e9 / 8.0;
/// What a full frame carries of a message, at an MTU of 1,500.
const FRAME: usize = 1456;
const DURATION: Duration = Duration::from_secs(3);
/// Senders start this far apart, so that all but the first meet a link that is already full.
const STAGGER: Duration = Duration::from_millis(10);
/// The router's queue, in bytes. A megabyte takes 8 ms.
const QUEUES: [&str; 5] = ["128kb", "256kb", "512kb", "1mb", "8mb"];

pub fn run(cores: [CoreId; 2]) {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("bottleneck: skipped, since it needs root");
    }
    for (senders, queue) in QUEUES.map(|queue| (8, queue)).into_iter().chain([(1, QUEUES[0]), (1, QUEUES[3])]) {
        let [near, router, far] = hosts(queue);
        let open = || Endpoint::builder().local(Local::Off).bind("wire").linger(Duration::ZERO).open().unwrap();
        let (receiver, is_over) = (far.inside(open), AtomicBool::new(false));
        let address = receiver.address();
        let (repeats, (shares, time)) = thread::scope(|scope| {
            let sending = scope.spawn(|| {
                near.enter();
                pin(cores[1]);
                let join = |mut sender: Endpoint| (sender.insert(&address).unwrap(), sender);
                send((0..senders).map(|_| join(open())).collect(), &is_over)
            });
            let received = far.inside(|| {
                pin(cores[0]);
                receive(receiver, senders, &is_over)
            });
            (sending.join().unwrap(), received)
        });
        let bytes = (shares.iter().sum::<usize>() * MESSAGE) as f64;
        let (least, most) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
        // No drop at a short queue would mean that the senders could not outrun the link.
        let report = router.run("tc -s qdisc show dev side2");
        let dropped = report.split_once("dropped ").and_then(|(_, rest)| rest.split_once(',')).unwrap().0;
        println!(
            "bottleneck: {senders} to 1, queue {queue}: filled {:.1}%, resent {:.2}%, shares within {:.2}x, {dropped} drops",
            100.0 * bytes / (BYTES_PER_SECOND * time.as_secs_f64()),
            100.0 * (repeats as usize * FRAME) as f64 / bytes,
            *most as f64 / *least as f64,
        );
    }
}

/// The senders' host, the router and the receiver's host.
fn hosts(queue: &str) -> [Host; 3] {
    let [near, router, far] = [(); 3].map(|()| Host::new());
    for (number, host) in [(1, &near), (2, &far)] {
        router.ip(&format!(
            "link add side{number} up type veth peer name wire netns {}
            address add 10.77.{number}.1/24 dev side{number}",
            host.path()
        ));
        host.ip(&format!(
            "link set wire up
            address add 10.77.{number}.2/24 dev wire
            route add default via 10.77.{number}.1"
        ));
    }
    router.inside(|| std::fs::write("/proc/sys/net/ipv4/ip_forward", "1").unwrap());
    // With a burst of less than a train, the router's timers take all of the senders' core, and its queue stays empty.
    router.run(&format!("tc qdisc add dev side2 root tbf rate 1gbit burst 128kb limit {queue}"));
    [near, router, far]
}

/// Gives how many frames went again.
fn send(mut senders: Vec<(PeerId, Endpoint)>, is_over: &AtomicBool) -> u64 {
    let post = |number: usize, (peer, sender): &mut (PeerId, Endpoint), mut message: Buffer| {
        message[MESSAGE - 1] = number as u8;
        // It is refused only once the receiver has left.
        _ = sender.send(*peer, Tag(number as u64), message, Token(0));
    };
    let (start, mut started, mut sent) = (Instant::now(), 0, Vec::new());
    while !is_over.load(Relaxed) {
        if started < senders.len() && start.elapsed() >= STAGGER * started as u32 {
            (0..DEPTH).for_each(|_| post(started, &mut senders[started], Buffer::zeroed(MESSAGE)));
            started += 1;
        }
        for (number, sender) in senders.iter_mut().enumerate() {
            sender.1.poll(|completion| sent.push(completion.buffer));
            sent.drain(..).for_each(|message| post(number, sender, message));
        }
    }
    senders.iter().map(|(_, sender)| sender.statistics().retransmitted).sum()
}

/// Gives how many messages came from each sender, and in what time. Those that are under way at the end do not count.
fn receive(mut receiver: Endpoint, senders: usize, is_over: &AtomicBool) -> (Vec<usize>, Duration) {
    let post = |receiver: &mut Endpoint, number, room| receiver.receive(Filter::tag(Tag(number)), room, Token(number));
    for number in (0..senders as u64).flat_map(|number| [number; DEPTH]) {
        post(&mut receiver, number, Buffer::zeroed(MESSAGE)).unwrap();
    }
    let (start, mut shares, mut arrived) = (Instant::now(), vec![0; senders], Vec::<Completion>::new());
    while start.elapsed() < DURATION {
        receiver.poll(|completion| arrived.push(completion));
        for completion in arrived.drain(..) {
            let Token(number) = completion.token;
            assert_eq!(completion.message().unwrap()[MESSAGE - 1], number as u8);
            shares[number as usize] += 1;
            post(&mut receiver, number, completion.buffer).unwrap();
        }
    }
    is_over.store(true, Relaxed);
    (shares, start.elapsed())
}
