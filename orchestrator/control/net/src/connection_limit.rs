//! Limits the listener's connections, and evicts slow unauthenticated ones so that they cannot
//! keep other clients out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout_at};

/// For the handshake, the head and the body together.
pub const READ_TIME: Duration = Duration::from_secs(4);
/// How long a client may stay unauthenticated while another waits for its slot.
const GRACE: Duration = Duration::from_millis(750);

/// The client of one connection. Handlers get it as an extension of the request.
#[derive(Clone)]
pub struct Peer {
    pub connected_at: Instant,
    /// Its IPv4 address, or its IPv6 network.
    pub network: IpAddr,
    is_authenticated: Arc<AtomicBool>,
}

struct Slot {
    peer: Peer,
    task: AbortHandle,
}

impl Peer {
    pub fn read_deadline(&self) -> Instant {
        self.connected_at + READ_TIME
    }

    /// Call this once the whole request has been read and verified. From then on the client only
    /// waits for the host, so it is never evicted.
    pub fn mark_authenticated(&self) {
        self.is_authenticated.store(true, Ordering::Relaxed);
    }

    fn is_authenticated(&self) -> bool {
        self.is_authenticated.load(Ordering::Relaxed)
    }
}

/// Serves at most `max` connections at once. They all end when this is dropped.
pub async fn admit<F>(listener: TcpListener, max: usize, serve: impl Fn(TcpStream, Peer) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    let mut slots = Vec::<Slot>::new();
    loop {
        let (socket, address) = healhost_port::next(&listener).await;
        loop {
            while tasks.try_join_next().is_some() {}
            slots.retain(|slot| !slot.task.is_finished() && !slot.peer.is_authenticated());
            if tasks.len() < max {
                break;
            }
            let Some(slot) = next_to_evict(&slots) else {
                tasks.join_next().await;
                continue;
            };
            let freed = timeout_at(slot.peer.connected_at + GRACE, tasks.join_next()).await;
            if freed.is_err() && !slot.peer.is_authenticated() {
                slot.task.abort();
                tasks.join_next().await;
            }
        }
        let peer = Peer {
            connected_at: Instant::now(),
            network: network(address.ip()),
            is_authenticated: Arc::default(),
        };
        slots.push(Slot {
            task: tasks.spawn(serve(socket, peer.clone())),
            peer,
        });
    }
}

/// The oldest connection of the network that has the most, so that a flood evicts only itself.
fn next_to_evict(oldest_first: &[Slot]) -> Option<&Slot> {
    let mut counts = HashMap::<_, usize>::new();
    for slot in oldest_first {
        *counts.entry(slot.peer.network).or_default() += 1;
    }
    (oldest_first.iter().rev()).max_by_key(|slot| counts[&slot.peer.network])
}

/// One IPv6 host has a whole /64 to choose from.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        address => address,
    }
}
