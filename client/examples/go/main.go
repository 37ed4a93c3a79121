// Calls Lookback with stubs that protoc generates from the published contract.
//
// Usage: go run main.go HOST:PORT
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"

	pb "lookback/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func packed(rows []int64) *pb.Column {
	data := make([]byte, 0, 8*len(rows))
	for _, row := range rows {
		data = binary.LittleEndian.AppendUint64(data, uint64(row))
	}
	return &pb.Column{Type: pb.DataType_DATA_TYPE_INT64, Data: data}
}

// Scans the numbers below 2^22 in messages of 1 MiB, and gives the last row.
func streamScan(ctx context.Context, client pb.LookbackServiceClient) int64 {
	stream := must(client.StreamScan(ctx))
	// The server stops reading when its responses are not taken, so write on another goroutine.
	go func() {
		defer stream.CloseSend()
		rows := make([]int64, 1<<17)
		for start := 0; start < 1<<22; start += len(rows) {
			for i := range rows {
				rows[i] = int64(start + i)
			}
			if stream.Send(&pb.ScanRequest{Input: packed(rows), Op: pb.Operator_OPERATOR_SUM}) != nil {
				return // Recv gives the cause
			}
		}
	}()
	var last int64
	for {
		response, err := stream.Recv()
		if err == io.EOF {
			return last
		}
		data := must(response, err).Output.Data
		last = int64(binary.LittleEndian.Uint64(data[len(data)-8:]))
	}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the server's address, such as 127.0.0.1:50051")
	}
	connection := must(grpc.Dial(os.Args[1], grpc.WithInsecure()))
	defer connection.Close()
	client := pb.NewLookbackServiceClient(connection)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	x := &pb.Column{Ints: []int64{3, 1, 4, 1, 5}}
	scanned := must(client.Scan(ctx, &pb.ScanRequest{Input: x, Op: pb.Operator_OPERATOR_SUM}))
	fmt.Println("scan", scanned.Output.Ints)

	reduced := must(client.ReduceByKey(ctx, &pb.ReduceByKeyRequest{
		Keys:       []*pb.Column{{Ints: []int64{7, 7, 2, 2, 2}}},
		Values:     []*pb.Column{x},
		Aggregates: []*pb.Aggregate{{Op: pb.Operator_OPERATOR_MAX}},
	}))
	fmt.Println("reduce", reduced.Keys[0].Ints, reduced.Results[0].Ints)

	compacted := must(client.Compact(ctx, &pb.CompactRequest{
		Columns: []*pb.Column{x},
		Mask:    &pb.Column{Bools: []bool{true, false, true, false, true}},
	}))
	fmt.Println("compact", compacted.Columns[0].Ints)

	fmt.Println("stream", streamScan(ctx, client))
}
