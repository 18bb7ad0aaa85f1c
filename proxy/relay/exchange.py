from proxy.relay.context import RequestContext

Exchange = RequestContext
