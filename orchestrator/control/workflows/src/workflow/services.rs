//! A job's service containers. PostgreSQL becomes a service in the guest.

use super::expression::Scope;
use super::yaml::Node;
use crate::draft::Draft;
use crate::{Service, mentions, slug};
use healhost_shell::quote;

const PORT: u16 = 5432;

/// Returns the host name by which a job in a container reaches the database.
pub fn add(draft: &mut Draft, scope: &mut Scope, services: &Node) -> Option<String> {
    let mut host = None;
    for (name, service) in services.entries().iter().take(16) {
        let image = service.find("image").unwrap_or(service);
        let image = scope
            .text(image)
            .unwrap_or_else(|_| image.text().to_owned());
        if host.is_some() || !mentions(&image, &["postgres", "postgresql", "postgis", "pgvector"]) {
            draft.note(format!(
                "Left out the service {name} ({image}): add it to the image, and as a service"
            ));
            continue;
        }
        let ports = service.get("ports");
        let mut ports = ports
            .items()
            .iter()
            .filter_map(|port| scope.text(port).ok());
        let port = ports.find_map(|port| port.split_once(":5432")?.0.parse().ok());
        let port: u16 = port.filter(|port| *port >= 1024).unwrap_or(PORT);
        let ports = Node::map([(PORT.to_string(), port.to_string().as_str().into())]);
        let own = Node::map([(name, Node::map([("ports", ports)]))]);
        scope.job = Node::map([("services", own)]);
        postgres(draft, scope, name, &service.get("env"), port);
        draft.note(format!(
            "CI's database is {image}; the image's own PostgreSQL stands in"
        ));
        host = Some(name.clone());
    }
    host
}

fn postgres(draft: &mut Draft, scope: &Scope, name: &str, env: &Node, port: u16) {
    let setting = |name| {
        let value = scope.text(&env.get(name)).ok();
        let is_plain = |value: &String| value.len() < 64 && !value.contains(char::is_control);
        value.filter(|value| !value.is_empty() && is_plain(value) && !draft.is_secret(value))
    };
    let user = setting("POSTGRES_USER").unwrap_or("postgres".to_owned());
    let database = setting("POSTGRES_DB").unwrap_or(user.clone());
    let is_open = setting("POSTGRES_HOST_AUTH_METHOD").is_some_and(|method| method == "trust");
    let password = setting("POSTGRES_PASSWORD");
    let access = match password.as_ref().filter(|_| !is_open) {
        Some(password) => format!(
            "scram-sha-256 --pwfile=<(printf '%s\\n' {})",
            quote(password)
        ),
        None => "trust".to_owned(),
    };
    let mut setup = format!("initdb -D ~/db -E UTF8 -U {} -A {access}", quote(&user));
    if database != "postgres" {
        let create = format!("CREATE DATABASE \"{}\"", database.replace('"', "\"\""));
        setup += &format!(
            "\necho {} | postgres --single -D ~/db postgres",
            quote(&create)
        );
    }
    draft.service_password = password;
    draft.add_ons.insert("postgresql");
    draft.check.services.push(Service {
        name: slug(name),
        setup,
        run: format!("postgres -D ~/db -k /tmp -p {port}"),
        ready: format!("pg_isready -h 127.0.0.1 -p {port}"),
    });
}
