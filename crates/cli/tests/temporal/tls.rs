//! TLS, a client certificate and an API key, with nginx in front of Temporal.

use std::fs;
use std::process::Command;

use rondo_testkit::{Running, free_port, wait_until};

use crate::{cluster, project};

#[test]
fn a_worker_reaches_temporal_only_with_the_certificate_and_the_key() {
    let cluster = cluster(project(), 0);
    let (dir, port) = (cluster.beside("proxy"), free_port());
    fs::create_dir(&dir).unwrap();
    let certify = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'
        openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.pem &&
        openssl req -x509 $key -subj /CN=leaf -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key \\
            -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:temporal.test";
    Running::start(Command::new("sh").args(["-c", certify]).current_dir(&dir)).wait().exits(0);
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path .;")).concat();
    let settings = format!(
        "daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; {temporary} server {{
            listen 127.0.0.1:{port} ssl http2;
            ssl_certificate leaf.pem; ssl_certificate_key leaf.key; ssl_client_certificate ca.pem; ssl_verify_client on;
            if ($http_authorization != 'Bearer open-sesame') {{ return 401; }}
            location / {{ grpc_pass 127.0.0.1:{}; grpc_read_timeout 1h; }}
        }} }}",
        cluster.temporal_port
    );
    fs::write(dir.join("nginx.conf"), settings).unwrap();
    let _proxy = Running::start(Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(&dir));

    let (served, token) = (cluster.served.as_ref().unwrap(), cluster.token(&["--user", "fleet", "--role", "worker"]));
    let work = |tls: &str, key: &str| {
        let machine = rondo_testkit::Project::plain(env!("CARGO_BIN_EXE_rondo"));
        machine.config(&format!(
            "[engine]\nkind = 'temporal'\naddress = '127.0.0.1:{port}'\napi_key_env = 'KEY'\n\
             tls = {{server_name = 'temporal.test', {}}}",
            tls.replace("./", &format!("{}/", dir.display()))
        ));
        let mut command = machine.command(&["worker", "--server", &served.url]);
        (Running::start(command.envs([("RONDO_TOKEN", token.as_str()), ("KEY", key)])), machine)
    };
    let (trust, own) = ("ca_file = './ca.pem'", "cert_file = './leaf.pem', key_file = './leaf.key'");
    let both = format!("{trust}, {own}");
    let (keyless, _machine) = work(&both, "");
    keyless.wait().exits(2).tells("KEY, which `[engine] api_key_env` names, is not set");
    let (worker, _machine) = work(&both, "open-sesame");
    cluster.rondo(&["run", "activity:sleep", "--input", "seconds=0"]).exits(0);
    drop(worker);
    for (tls, key) in [(trust, "open-sesame"), (own, "open-sesame"), (&both, "wrong")] {
        let (worker, _machine) = work(tls, key);
        wait_until("it is turned away", || worker.stderr().contains("waiting for Temporal"));
        assert_eq!(worker.stdout(), "");
    }
}
