// Lucene's side of `segbench text`. textpeers.py runs it, with a folder that has a line for each text and query.

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.lucene.analysis.standard.StandardAnalyzer;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.index.Term;
import org.apache.lucene.search.BooleanClause.Occur;
import org.apache.lucene.search.BooleanQuery;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.PhraseQuery;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.TermQuery;
import org.apache.lucene.search.TopDocs;
import org.apache.lucene.search.TopScoreDocCollectorManager;
import org.apache.lucene.store.Directory;
import org.apache.lucene.store.MMapDirectory;
import org.apache.lucene.util.Version;

public class LuceneText {
  static final int K = 10;
  // Each kind of query first runs for this long, so that the compiler has done its work.
  static final long WARM_UP_NANOS = 3_000_000_000L;

  public static void main(String[] args) throws IOException {
    Path folder = Path.of(args[0]);
    Directory directory = new MMapDirectory(folder.resolve("index"));
    build(directory, Files.readAllLines(folder.resolve("corpus")));
    IndexSearcher searcher = new IndexSearcher(DirectoryReader.open(directory));
    searcher.setQueryCache(null);
    List<String> texts = Files.readAllLines(folder.resolve("queries"));
    Set<String> warm = new HashSet<>();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] ask = line.split(" ");
      List<String> chosen = texts.subList(Integer.parseInt(ask[1]), Integer.parseInt(ask[2]));
      List<Query> queries = chosen.stream().map(text -> query(ask[0], text.split(" "))).toList();
      long warmUntil = System.nanoTime() + (warm.add(line) ? WARM_UP_NANOS : 0);
      while (System.nanoTime() < warmUntil) {
        search(searcher, queries);
      }
      System.out.println(search(searcher, queries));
    }
  }

  static Duration cpuTime() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
  }

  static void build(Directory directory, List<String> texts) throws IOException {
    IndexWriterConfig config = new IndexWriterConfig(new StandardAnalyzer());
    config.setRAMBufferSizeMB(512).setUseCompoundFile(false);
    long start = System.nanoTime();
    Duration before = cpuTime();
    try (IndexWriter writer = new IndexWriter(directory, config)) {
      for (String text : texts) {
        writer.addDocument(List.of(new TextField("text", text, Field.Store.YES)));
      }
      writer.forceMerge(1);
    }
    System.out.println("{\"version\": \"" + Version.LATEST + "\", \"seconds\": " + (System.nanoTime() - start) / 1e9
        + ", \"cpu_seconds\": " + cpuTime().minus(before).toNanos() / 1e9 + "}");
  }

  static Query query(String mode, String[] words) {
    if (mode.equals("phrase")) {
      return new PhraseQuery("text", words);
    }
    BooleanQuery.Builder query = new BooleanQuery.Builder();
    for (String word : words) {
      query.add(new TermQuery(new Term("text", word)), mode.equals("all") ? Occur.MUST : Occur.SHOULD);
    }
    return query.build();
  }

  static String search(IndexSearcher searcher, List<Query> queries) throws IOException {
    TopDocs[] found = new TopDocs[queries.size()];
    long start = System.nanoTime();
    for (int i = 0; i < found.length; i++) {
      // By default Lucene counts 1,000 matches before it skips any. This lets it skip from the tenth on.
      found[i] = searcher.search(queries.get(i), new TopScoreDocCollectorManager(K, K));
    }
    double seconds = (System.nanoTime() - start) / 1e9;
    List<List<Integer>> rows =
        Arrays.stream(found).map(top -> Arrays.stream(top.scoreDocs).map(hit -> hit.doc).toList()).toList();
    return "{\"seconds\": " + seconds + ", \"rows\": " + rows + "}";
  }
}
