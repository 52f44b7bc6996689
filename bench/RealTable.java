import java.nio.ByteBuffer;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.*;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Types;

/** Has Iceberg Java write the manifests of 200,000 files with statistics on 20 columns. The files do not exist. */
public class RealTable {
    public static void main(String[] args) {
        Configuration conf = new Configuration(false);
        conf.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
        List<Types.NestedField> columns = new ArrayList<>();
        for (int id = 1; id <= 20; id++) columns.add(Types.NestedField.optional(id, "c" + id, Types.LongType.get()));
        Schema schema = new Schema(columns);
        PartitionSpec spec = PartitionSpec.builderFor(schema).identity("c1").build();
        Table table = new HadoopTables(conf).create(schema, spec, Map.of("format-version", "2"), args[0]);

        Random random = new Random(1);
        for (int commit = 0; commit < 40; commit++) {
            AppendFiles append = table.newFastAppend();
            for (int file = 0; file < 5000; file++) {
                String partition = "c1=" + (commit * 25 + random.nextInt(25));
                append.appendFile(DataFiles.builder(spec).withPartitionPath(partition).withMetrics(metrics(random))
                    .withPath(args[0] + "/data/" + partition + "/" + UUID.randomUUID() + ".parquet")
                    .withFileSizeInBytes(1 + random.nextInt(300 << 20)).withSplitOffsets(List.of(4L)).build());
            }
            append.commit();
        }
        System.exit(0);
    }

    static Metrics metrics(Random random) {
        Map<Integer, Long> sizes = new HashMap<>(), values = new HashMap<>(), nulls = new HashMap<>();
        Map<Integer, ByteBuffer> lower = new HashMap<>(), upper = new HashMap<>();
        for (int id = 1; id <= 20; id++) {
            sizes.put(id, (long) random.nextInt(1_000_000));
            values.put(id, 100_000L);
            nulls.put(id, 0L);
            lower.put(id, Conversions.toByteBuffer(Types.LongType.get(), (long) random.nextInt(10_000)));
            upper.put(id, Conversions.toByteBuffer(Types.LongType.get(), 10_000L + random.nextInt(10_000_000)));
        }
        return new Metrics(100_000L, sizes, values, nulls, Map.of(), lower, upper);
    }
}
