from proxy.translation.filters import call_checked

watched = call_checked
