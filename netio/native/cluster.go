package native

import (
	"context"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const changeTimeout = 10 * time.Second

func (s *session) steerCluster(req *codec.Request, reply *codec.Reply) (timing, error) {
	cluster := s.conn.Engine().Cluster()
	if cluster == nil {
		return atOnce, codec.Errorf(codec.CodeNotFound, "the broker is a single node")
	}
	if req.Change == nil {
		reply.Cluster = new(cluster.Status())
		return atOnce, nil
	}
	if err := s.client.Access().CheckAdmin("change the cluster"); err != nil {
		return atOnce, err
	}
	done := s.replyLater(reply)
	s.adapter.working.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), changeTimeout)
		defer cancel()
		err := cluster.Change(ctx, *req.Change)
		reply.Cluster = new(cluster.Status())
		done(err)
	})
	return byItself, nil
}
