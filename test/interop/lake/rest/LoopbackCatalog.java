// The reference server's parts are private to this package, and its own main listens on every address.
package org.apache.iceberg.rest;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.catalog.Catalog;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;

/** Serves Apache Iceberg's reference REST catalog on loopback. */
public final class LoopbackCatalog {
  private LoopbackCatalog() {}

  /** Takes the catalog's properties as KEY=VALUE, and prints its port once it serves. */
  public static void main(String[] arguments) throws Exception {
    Map<String, String> properties = new HashMap<>();
    for (String argument : arguments) {
      String[] pair = argument.split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    Catalog catalog = CatalogUtil.buildIcebergCatalog("default", properties, null);
    var adapter = new RESTServerCatalogAdapter(new RESTCatalogServer.CatalogContext(catalog, properties));
    var routes = new ServletContextHandler();
    routes.addServlet(new RESTCatalogServlet(adapter), "/*");
    var server = new Server(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
    server.setHandler(routes);
    server.start();
    System.out.println(server.getURI().getPort());
    server.join();
  }
}
