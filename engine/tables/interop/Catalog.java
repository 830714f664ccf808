import java.net.InetSocketAddress;
import java.net.URI;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.HTTPRequest;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.apache.iceberg.rest.RESTResponse;
import org.apache.iceberg.rest.credentials.ImmutableCredential;
import org.apache.iceberg.rest.responses.ErrorResponse;
import org.apache.iceberg.rest.responses.LoadTableResponse;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.sts.StsClient;

/** Iceberg's own REST catalog on loopback, over SQLite and the S3 that the AWS_* variables name. */
class Catalog {
    static final String ENDPOINT = System.getenv("AWS_ENDPOINT_URL"), REGION = System.getenv("AWS_REGION");
    static final Map<String, String> S3 =
            Map.of("s3.endpoint", ENDPOINT, "s3.path-style-access", "true", "client.region", REGION);

    /** The arguments are the database's file and the warehouse's URL. */
    public static void main(String[] arguments) throws Exception {
        var properties = new HashMap<>(S3);
        properties.put("uri", "jdbc:sqlite:" + arguments[0]);
        properties.put("clients", "1");
        properties.put("jdbc.schema-version", "V1"); // With views, which Spark asks about.
        properties.put("warehouse", arguments[1]);
        properties.put("io-impl", "org.apache.iceberg.aws.s3.S3FileIO");
        var tables = new JdbcCatalog();
        tables.initialize("lake", properties);

        var context = new ServletContextHandler();
        context.addServlet(new ServletHolder(new RESTCatalogServlet(new Vending(tables))), "/*");
        var server = new Server(new InetSocketAddress("127.0.0.1", 0));
        server.setHandler(context);
        server.start();
        System.out.println("listening on 127.0.0.1:" + server.getURI().getPort());
        server.join();
    }

    /** In the namespace `vended`, a client that asks gets temporary credentials for the one table. */
    static class Vending extends RESTCatalogAdapter {
        Vending(JdbcCatalog tables) {
            super(tables);
        }

        @Override
        protected <T extends RESTResponse> T execute(
                HTTPRequest request, Class<T> type, Consumer<ErrorResponse> errors, Consumer<Map<String, String>> headers) {
            T response = super.execute(request, type, errors, headers);
            boolean asks = request.headers().entries("X-Iceberg-Access-Delegation").stream()
                    .anyMatch(header -> header.value().contains("vended-credentials"));
            if (!(asks && request.path().contains("/vended/") && response instanceof LoadTableResponse table)) {
                return response;
            }
            String location = table.tableMetadata().location();
            var credential = ImmutableCredential.builder().prefix(location).config(credentials(location)).build();
            return type.cast(LoadTableResponse.builder()
                    .withTableMetadata(table.tableMetadata()).addAllConfig(S3).addCredential(credential).build());
        }

        static Map<String, String> credentials(String location) {
            String policy = """
                    {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": ["s3:*"], "Resource": ["%s/*"]}]}
                    """.formatted(location.replace("s3://", "arn:aws:s3:::"));
            try (var sts = StsClient.builder().endpointOverride(URI.create(ENDPOINT)).region(Region.of(REGION)).build()) {
                var given = sts.assumeRole(role -> role.policy(policy).roleSessionName("vended")).credentials();
                return Map.of(
                        "s3.access-key-id", given.accessKeyId(),
                        "s3.secret-access-key", given.secretAccessKey(),
                        "s3.session-token", given.sessionToken());
            }
        }
    }
}
