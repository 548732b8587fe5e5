//! The resolver. An allowed name leads to the recording's server, and no other name exists.

use super::Source;
use crate::services::ADDRESS;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use std::sync::Arc;
use tokio::net::UdpSocket;

pub async fn serve(socket: UdpSocket, source: Arc<Source>) {
    let socket = Arc::new(socket);
    let mut buffer = [0; 4096];
    while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
        let (query, socket, source) = (buffer[..length].to_vec(), socket.clone(), source.clone());
        tokio::spawn(async move {
            let reply = answer(&query, &source).await?;
            socket.send_to(&reply, client).await.ok()
        });
    }
}

async fn answer(query: &[u8], source: &Source) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?.clone();
    let name = question.qname.clone();
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    if !source.has_host(&name.to_string().to_lowercase()).await {
        *reply.rcode_mut() = RCODE::NameError;
    } else if question.qtype == QTYPE::TYPE(TYPE::A) {
        let address = RData::A(ADDRESS.into());
        (reply.answers).push(ResourceRecord::new(name, CLASS::IN, 60, address));
    }
    reply.questions.push(question);
    reply.build_bytes_vec().ok()
}
